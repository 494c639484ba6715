/* The rows of `calls` along a recent stack, whose outer part the next one usually shares. */
#pragma once

#include "base/array.h"

struct step {
	uint32_t location, row;
};

typedef ARRAY(struct step) step_list;

/* Returns how many of its outer frames a stack has in common with `recent`, which keeps those. */
static inline uint32_t steps_share(step_list *recent, const uint32_t *locations, uint32_t depth)
{
	uint32_t shared = 0;

	while (shared < MIN(depth, recent->count) &&
	       recent->items[shared].location == locations[shared])
		shared++;
	return recent->count = shared;
}
