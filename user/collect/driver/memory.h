/* What PEBS and IBS say of a memory access. */
#pragma once

#include "collect/driver/decode.h"

/* Sets the sample's data address, latency and level, and SAMPLE_STORE. */
void driver_decode_memory(const struct driver_stream *stream, const struct sep_memory *memory,
			  struct sample_record *sample);
