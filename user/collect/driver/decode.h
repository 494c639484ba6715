/* The module's samples as the reducer's records, with what PEBS and IBS say of memory accesses. */
#pragma once

#include <sep/ring.h>

#include "events/processor.h"
#include "reduce/record.h"

/* One event on one core type. */
struct driver_stream {
	const struct sep_pmu_info *pmu;
	enum design design;
	const struct sep_assignment *assignment;
	struct sample_record blank; /* the event type and flags that all its samples have */
	/* The periods that a sample stands for: more than one if it is multiplexed or scaled. */
	uint32_t scale;
};

/* The record points into the sample. */
void driver_decode(const struct sep_sample *sample, const struct driver_stream *stream,
		   uint32_t cpu, struct record *record);
