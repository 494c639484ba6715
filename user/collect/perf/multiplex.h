/* When the kernel has events take turns on the counters, each sample stands for more. */
#pragma once

#include "collect/perf/set.h"

/* A zeroed one scales nothing. */
struct multiplexing {
	/* 1 + the stream that tells how long threads ran on each CPU; 0 if events are per CPU. */
	uint32_t reference;
	uint64_t began, read_at;
	uint32_t event_types;
	ARRAY(double) scales; /* CPUs by measures */
	double least_share;
	bool starved; /* some event never had a counter */
};

/* Call before opening a set that has hardware events. It may add a stream. */
void multiplexing_prepare(struct multiplexing *turns, struct perf_set *set,
			  const struct collection *collection);
/* Call before each drain. */
void multiplexing_update(struct multiplexing *turns, struct perf_set *set);
void multiplexing_account(const struct multiplexing *turns, struct recording *recording);

static inline void multiplexing_scale(const struct multiplexing *turns, struct record *record)
{
	size_t at = (size_t)record->cpu * turns->event_types + record->sample.event_type;

	if (at < turns->scales.count && turns->scales.items[at])
		record->sample.weight = (double)record->sample.weight * turns->scales.items[at];
}
