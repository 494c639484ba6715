/* Sets of CPUs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { MOST_CPUS = 8192 };

struct cpus {
	uint64_t bits[MOST_CPUS / 64];
};

static inline bool cpus_has(const struct cpus *cpus, uint32_t cpu)
{
	return cpu < MOST_CPUS && cpus->bits[cpu / 64] >> cpu % 64 & 1;
}

static inline void cpus_add(struct cpus *cpus, uint32_t cpu)
{
	cpus->bits[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

/* The first member at or after `cpu`, or MOST_CPUS. */
uint32_t cpus_next(const struct cpus *cpus, uint32_t cpu);
uint32_t cpus_count(const struct cpus *cpus);

#define for_each_cpu(cpu, cpus) \
	for (uint32_t cpu = cpus_next(cpus, 0); cpu < MOST_CPUS; cpu = cpus_next(cpus, cpu + 1))

/* A list such as "0-3,8". */
bool cpus_parse(struct cpus *cpus, const char *list, GError **error);
void cpus_online(struct cpus *cpus);
