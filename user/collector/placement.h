/* Keeps the collector off the CPUs that the job is using, where enough others are free. */
#pragma once

#include "collect/source.h"

struct placement {
	struct cpus allowed, current;
	uint64_t due;
};

void placement_begin(struct placement *placement);
/* Call after draining. */
void placement_review(struct placement *placement, struct reducer *reducer, uint64_t now);
/* Gives the collector back all its CPUs, for naming. */
void placement_end(struct placement *placement);
