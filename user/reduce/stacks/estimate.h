/*
 * Estimates every function's calls from samples of the event `branches` that carry branch records.
 * Such a sample stands for a known number of branches, and its records show how many of the last
 * few were calls, from where and to where.
 */
#pragma once

#include "reduce/stacks/site.h"

struct estimated_call {
	uint32_t function, returns_to; /* locations */
	uint64_t calls;
};

struct estimator {
	uint32_t event_type; /* the one that is used: two would count each call twice */
	TABLE(struct straight_run) runs;
	ARRAY(struct estimated_call) calls; /* the result */
};

void estimator_free(struct estimator *estimator);

bool estimator_accepts(struct estimator *estimator, const struct recording *recording,
		       const struct sample_record *sample);
void estimate_calls(struct estimator *estimator, struct sites *sites, const struct record *record);
