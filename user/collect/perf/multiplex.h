/* When the kernel has events take turns on the counters, each sample stands for more. */
#pragma once

#include "collect/perf/set.h"

/* A zeroed one scales nothing. */
struct perf_turns {
	/* 1 + the stream that tells how long threads ran on each CPU; 0 if events are per CPU. */
	uint32_t reference;
	uint64_t began, read_at;
	uint32_t measures;
	ARRAY(double) scales; /* CPUs by measures */
	double least_share;
	bool starved; /* some event never had a counter */
};

/* Call before opening a set that has hardware events. It may add a stream. */
void perf_turns_prepare(struct perf_turns *turns, struct perf_set *set,
			const struct collection *collection);
/* Call before each drain. */
void perf_turns_update(struct perf_turns *turns, struct perf_set *set);
void perf_turns_account(const struct perf_turns *turns, struct recording *recording);

static inline void perf_turns_scale(const struct perf_turns *turns, struct record *record)
{
	size_t at = (size_t)record->cpu * turns->measures + record->sample.measure;

	if (at < turns->scales.count && turns->scales.items[at])
		record->sample.weight = (double)record->sample.weight * turns->scales.items[at];
}
