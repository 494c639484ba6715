/* What PEBS and IBS say of a memory access. */
#pragma once

#include <sep/ring.h>

#include "reduce/record.h"

/* Sets the sample's data address, latency and level, and SAMPLE_STORE. */
void driver_decode_memory(const struct sep_pmu_info *pmu, const struct sep_placement *placement,
			  const struct sep_memory *memory, struct sample_record *sample);
