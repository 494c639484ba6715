/* SPDX-License-Identifier: GPL-2.0 */
/* One assignment on one CPU: its registers, its totals and its period. */
#ifndef SEP_COUNTER_H
#define SEP_COUNTER_H

#include <linux/types.h>
#include <sep/ring.h>

/* A point from which an event's rate is measured. */
struct sep_mark {
	u64 time;
	u64 count;
	u64 busy_ns;
};

struct sep_counter {
	u64 period;
	u64 count;
	/* The period is redrawn when either of these runs out. */
	int samples_left;
	u64 redraw_by;

	struct sep_record flat_header; /* of its samples that have the shape SEP_SHAPE_FLAT */

	/* Set by the vendor's prepare(). */
	u32 msr;
	u32 select_msr;
	u32 partner; /* from those two to the registers of a counter merged with this, or 0 */
	u64 select;
	u64 mask;
	u64 min_period;
	u64 max_period;
	u64 period_step; /* a power of two that divides whatever is loaded */
	bool dense; /* the event happens every few cycles, whatever the program does */

	struct sep_assignment assignment;
	u64 left; /* until the next overflow, while the hardware does not hold it */
	u64 period_in_flight; /* PEBS reloads by itself, so a new period applies one sample late */
	u64 unsampled; /* events past an overflow, which are in the total but in no period */
	u64 overrun; /* 0, or one more than how far past its overflow it was when unloaded */
	u64 running_ns;
	u64 pace;
	u64 unloaded_at;

	/* The rest belongs to period.c. */
	u64 mean;
	int hold;
	s64 surplus;
	bool repay;
	u64 random;
	struct sep_mark drawn;
	struct sep_mark adapted;
	const struct task_struct *task;
	unsigned long task_switches;
};

static inline bool sep_assignment_samples(const struct sep_assignment *assignment)
{
	return assignment->period || assignment->frequency;
}

#endif
