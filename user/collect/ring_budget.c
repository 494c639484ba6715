#include "collect/ring_budget.h"

#include <unistd.h>

/* This breaks the budget only past 768 CPUs, or with less than 256 MB for each. */
enum { SMALLEST_RING = 64 << 10 };
/* A small machine is often a slow one, and with less it loses samples while new code is read. */
enum { SMALLEST_BUDGET = 48 << 20 };

struct machine_size machine_size_here(void)
{
	return (struct machine_size){ .memory = sysconf(_SC_PHYS_PAGES) * getpagesize(),
				      .cpus = sysconf(_SC_NPROCESSORS_ONLN) };
}

uint64_t ring_budget(const struct plan *plan, enum ring_use use, struct machine_size machine)
{
	const unsigned shares[] = {
		[RING_SAMPLES] = 8,
		[RING_SIDE_BAND] = 2,
		[RING_SWITCHES] = plan->off_cpu ? 2 : 0,
		[RING_WAIT_STACKS] = plan->off_cpu ? 16 : 0,
		[RING_WAKES] = plan->off_cpu ? 4 : 0,
		[RING_DEEP_STACKS] = plan->stacks ? 2 : 0,
		[RING_CALLS] = plan->counted_functions ? 8 : 0,
	};
	uint64_t bytes = CLAMP(machine.memory / 100, SMALLEST_BUDGET, 1 << 30), all_shares = 0;
	uint32_t cpus =
		use == RING_SAMPLES && plan->some_cpus ? cpus_count(&plan->cpus) : machine.cpus;

	if (use == RING_DEEP_STACKS)
		cpus = 1 + plan->off_cpu; /* all CPUs share one for samples, and one for waits */
	for (size_t i = 0; i < G_N_ELEMENTS(shares); i++)
		all_shares += shares[i];
	bytes = MAX(bytes * shares[use] / all_shares / MAX(cpus, 1), SMALLEST_RING);
	return UINT64_C(1) << (g_bit_storage(bytes) - 1);
}
