/* Checks the samples' totals against the kernel's and the counters' own, and explains any gap. */
#pragma once

#include "collect/source.h"

/* Sets the recording's cpu_time and sampled_time. Open it after the sampler. */
source_opener totals_open;

/* Of one event, over all that it watched. */
struct event_total {
	uint64_t counted; /* by its counter */
	uint64_t sampled; /* the sum of its samples' periods */
	uint64_t pending; /* the most that can be left over in unfinished periods */
};

/* Call it once losses and throttling have been accounted for, if the counters were sound. */
void totals_check_event(struct collection *collection, const char *name, struct event_total total,
			bool per_thread);
