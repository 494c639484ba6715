/*
 * The event types of a heap recording, all of kind KIND_HEAP. A sample counts blocks and weighs
 * their bytes, and has the stack, thread and size class of their allocation.
 */
#pragma once

enum heap_type {
	HEAP_TYPE_ALLOCATED,
	HEAP_TYPE_PEAK, /* live when their process had the most bytes live, and timed then */
	HEAP_TYPE_LEAKED, /* live when their process ended */
	HEAP_TYPE_TEMPORARY, /* freed by their thread's next call */
	HEAP_TYPE_FREED, /* what is live at any time is what was allocated, less this */
	HEAP_TYPES
};

/* In a heap recording, the row of `event_types` for each. */
static inline unsigned heap_type_row(enum heap_type event_type)
{
	return event_type + 1;
}
