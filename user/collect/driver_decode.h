/* The module's samples as the reducer's records. */
#pragma once

#include <sep/ring.h>

#include "reduce/record.h"

/* One event on one core type. */
struct driver_stream {
	const struct sep_pmu_info *pmu;
	const struct sep_placement *placement;
	struct sample_record blank; /* the measure and flags that all its samples have */
	/* It counts for one turn in this many, so each sample stands for as many periods. */
	uint32_t turns;
};

/* The record points into the sample. */
void driver_decode(const struct sep_sample *sample, const struct driver_stream *stream,
		   uint32_t cpu, struct record *record);
