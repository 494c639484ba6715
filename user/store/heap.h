/*
 * The measures of a heap recording, all of kind MEASURE_HEAP. A sample counts blocks and weighs
 * their bytes, and has the stack, thread and size class of their allocation.
 */
#pragma once

enum heap_measure {
	HEAP_MEASURE_ALLOCATED,
	HEAP_MEASURE_PEAK, /* live when their process had the most bytes live, and timed then */
	HEAP_MEASURE_LEAKED, /* live when their process ended */
	HEAP_MEASURE_TEMPORARY, /* freed by their thread's next call */
	HEAP_MEASURE_FREED, /* what is live at any time is what was allocated, less this */
	HEAP_MEASURES
};

/* In a heap recording, the row of `measures` for each. */
static inline unsigned heap_measure_row(enum heap_measure measure)
{
	return measure + 1;
}
