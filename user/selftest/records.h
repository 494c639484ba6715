/* Whether this machine's branch records work, when they freeze, and how many a skid needs. */
#pragma once

#include "selftest/trial.h"

struct records_seen {
	uint64_t samples;
	uint64_t
		sound; /* their newest record is one of the loop's own jumps, and not a stale one */
	struct record_gap gap;
};

/* Samples a loop of jumps. `cpu` is as in struct trial. Fails if there are no records to be had. */
bool records_try(enum source_choice source, int cpu, struct records_seen *seen, GError **error);

/*
 * How many records would help to correct the collection's samples; 0 if none. The first call on a
 * machine tries them, for a few milliseconds. The recording is told what that showed.
 */
unsigned records_wanted(const struct collection *collection, enum source_choice source);
