/* How much each location matters: what to keep code for, and what is worth a note. */
#pragma once

#include "store/recording.h"

struct location_usage {
	uint64_t samples; /* that fell on it */
	uint64_t beneath; /* whose stacks pass through it */
	bool blamed;
};

struct usage {
	struct location_usage *locations;
	uint32_t count;
	uint64_t samples;
};

/* Call after skid correction. The caller frees usage->locations. */
bool usage_measure(struct usage *usage, const struct recording *recording,
		   const struct point_sum *sums, GError **error);

/* Whether someone may want to see the code around a location. */
bool usage_wants_code(const struct usage *usage, uint32_t location);
