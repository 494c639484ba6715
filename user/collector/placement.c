#include "collector/placement.h"

#include <sched.h>

#include "base/clock.h"

#define REVIEW_INTERVAL (500 * MILLISECOND)
/* One CPU can unwind the samples of this many, with room to spare. */
enum { BUSY_CPUS_FOR_EACH_FREE = 64 };

void placement_begin(struct placement *placement)
{
	*placement = (struct placement){ 0 };
	sched_getaffinity(0, sizeof(placement->allowed), (cpu_set_t *)&placement->allowed);
	placement->current = placement->allowed;
}

static void move_to(struct placement *placement, const struct cpus *cpus)
{
	if (memcmp(cpus, &placement->current, sizeof(*cpus)) &&
	    !sched_setaffinity(0, sizeof(*cpus), (const cpu_set_t *)cpus))
		placement->current = *cpus;
}

void placement_review(struct placement *placement, struct reducer *reducer, uint64_t now)
{
	struct cpus busy, free = { 0 };

	if (now < placement->due)
		return;
	reducer_take_busy_cpus(reducer, &busy);
	for_each_cpu(cpu, &placement->allowed)
		if (!cpus_has(&busy, cpu))
			cpus_add(&free, cpu);
	move_to(placement, cpus_count(&free) > cpus_count(&busy) / BUSY_CPUS_FOR_EACH_FREE
				   ? &free
				   : &placement->allowed);
	placement->due = now + REVIEW_INTERVAL;
}

void placement_end(struct placement *placement)
{
	move_to(placement, &placement->allowed);
}
