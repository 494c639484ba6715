/* Branch records stop when the processor raises an interrupt, some way before it is taken. */
#pragma once

#include "machine/calibration.h"

/* What passes between the end of the cause and the interrupt, on average. */
static inline float skid_mean_delay(const struct skid *skid)
{
	float sum = 0;

	for (unsigned delay = 1; delay < skid->longest; delay++)
		sum += delay * skid->chances[delay + 1];
	return sum;
}

static inline bool skid_is_in_time(const struct skid *skid)
{
	return skid->in_time > 0.5F;
}

/* The instructions that run after a delay in time. */
static inline unsigned skid_lag(const struct skid *skid)
{
	return skid_is_in_time(skid) ? (1 - skid->in_time) * skid_mean_delay(skid) + 0.5F : 0;
}

/* The share of a skid that the records see, up to 1. Negative if they end before it begins. */
static inline float freeze_share(const struct skid *skid, const struct record_gap *gap)
{
	return 1 - (skid_is_in_time(skid) ? gap->cycles : gap->jumps) /
			   MAX(skid_mean_delay(skid), 0.5F);
}

/*
 * A delay in time is no part of the skid of cycles, since it does not bias them, but the records
 * still miss it. Where they end as the counter overflows, the share is 0 but for its errors.
 */
static inline bool freeze_hides_cause(float share, enum event_cause cause)
{
	return cause == CAUSE_TIME && share < -0.1F;
}
