#pragma once

#include "analyse/live_bytes.h"
#include "show/text/format.h"

/* Prints live bytes over time, under the recording's account of itself. */
void live_bytes_print(const live_intervals *intervals, const struct profile *profile,
		      enum format format, FILE *out);
