/* SPDX-License-Identifier: GPL-2.0 */
/* Choosing the period of each sample. */
#ifndef SEP_PERIOD_H
#define SEP_PERIOD_H

#include "counter.h"

/* Draws the first period of a counter that samples. */
void sep_period_init(struct sep_counter *counter);
/* Tells the rate estimate that the counter starts again, having stood still since unloaded_at. */
void sep_period_resume(struct sep_counter *counter, u64 now);
/* @interrupt_ns is what a sample costs here; a frequency is lowered to what the CPU can bear. */
void sep_period_redraw(struct sep_counter *counter, u64 now, u64 interrupt_ns);

/* Counts one overflow, which came after @period events. */
static __always_inline void sep_period_elapsed(struct sep_counter *counter, u64 period)
{
	counter->count += period;
	counter->samples_left--;
}

static __always_inline bool sep_period_is_stale(const struct sep_counter *counter, u64 now)
{
	return unlikely(counter->samples_left <= 0) || unlikely(now > counter->redraw_by);
}

#endif
