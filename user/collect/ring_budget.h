/* Rings are pinned, so together they get 1% of the machine's memory, from 48 MB to 1 GB. */
#pragma once

#include "collect/plan.h"

enum ring_use {
	RING_SAMPLES,
	RING_SIDE_BAND,
	RING_SWITCHES,
	RING_WAIT_STACKS,
	RING_WAKES,
	RING_DEEP_STACKS,
	RING_CALLS,
};

struct machine_size {
	uint64_t memory;
	uint32_t cpus;
};

struct machine_size machine_size_here(void);

/* The most bytes for one CPU's ring, unless --buffer-size is given: a power of two. */
uint64_t ring_budget(const struct plan *plan, enum ring_use use, struct machine_size machine);
