/*
 * Which samples fell in the timed part of which benchmark. A harness's output says roughly when it
 * measured, and for how long; a sample's stack says whether the harness's timer was running.
 */
#pragma once

#include "store/recording.h"

struct benchmark {
	uint32_t name; /* a string */
	bool by_time_alone; /* no stack shows the timer, so its samples may include set-up */
	double iterations; /* that its samples cover; 0 if it is not known when it ran */
	double elapsed; /* of one iteration, as the harness has it */
};

struct benchmarks;

static inline bool has_benchmarks(const struct recording *recording)
{
	return recording->measurements.count > 1;
}

/* NULL if the samples are damaged. */
struct benchmarks *benchmarks_find(const struct recording *recording, GError **error);
void benchmarks_free(struct benchmarks *benchmarks);

/* In the order in which they ran; NULL past the last. */
const struct benchmark *benchmarks_get(const struct benchmarks *benchmarks, uint32_t number);
/* The name of the benchmark in whose timed part a sample fell, or 0. */
uint32_t benchmarks_name_at(const struct benchmarks *benchmarks, const struct sample *sample);
