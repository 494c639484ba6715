/* When the kernel multiplexes events, each sample is scaled by time enabled / time running. */
#pragma once

#include "collect/perf/set.h"

/* A zeroed one scales nothing. */
struct multiplexing {
	/* 1 + the stream that tells how long threads ran on each CPU; 0 if events are per CPU. */
	uint32_t reference;
	uint64_t began, read_at;
	uint32_t event_types;
	ARRAY(double) scales; /* CPUs by event types */
	double least_share;
	bool starved; /* some event never had a counter */
};

/* Call before opening a set that has hardware events. It may add a stream. */
void multiplexing_prepare(struct multiplexing *state, struct perf_set *set,
			  const struct collection *collection);
/* Call before each drain. */
void multiplexing_update(struct multiplexing *state, struct perf_set *set);
void multiplexing_account(const struct multiplexing *state, struct collection *collection);

static inline void multiplexing_scale(const struct multiplexing *state, struct record *record)
{
	size_t at = (size_t)record->cpu * state->event_types + record->sample.event_type;

	if (at < state->scales.count && state->scales.items[at])
		record->sample.weight = (double)record->sample.weight * state->scales.items[at];
}
