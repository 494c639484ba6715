/*
 * Small data caches, by virtual address: 32 KiB and 256 KiB for each CPU, and 2 MiB shared. The
 * shared parts are updated without locks; a race only changes one modelled latency.
 */
#include <string.h>

#include "pmu.h"

enum { LINE_SHIFT = 6, WAYS = 8, L1_SETS = 64, L2_SETS = 512, L3_SETS = 4096 };
enum { OWNERS = 1 << 16, BUSY_WRITES = 64, MAX_DEBT = 1 << 20, SHARED_HANDOVERS = 3 };

struct caches {
	uint64_t l1[L1_SETS][WAYS], l2[L2_SETS][WAYS];
};

/* Who last wrote a line. */
struct owner {
	uint64_t line;
	const struct pmu *writer, *debtor;
	unsigned int writes, handovers, debt;
};

static const unsigned int latencies[LEVELS] = { 4, 14, 40, 90, MEMORY_CYCLES };
static uint64_t l3[L3_SETS][WAYS];
static struct owner owners[OWNERS];

struct caches *caches_new(void)
{
	return g_new0(struct caches, 1);
}

/* Makes the line the most recent of its set, and tells whether it was there. */
static bool touch(uint64_t set[WAYS], uint64_t line)
{
	int way = 0;

	while (way < WAYS - 1 && set[way] != line)
		way++;
	bool hit = set[way] == line;

	memmove(set + 1, set, way * sizeof(*set));
	set[0] = line;
	return hit;
}

/*
 * Emulated CPUs often take turns on the host instead of running side by side, which would hide
 * contention. So once a line has gone back and forth, a CPU that takes it over pays for as many
 * misses as the other made writes, as it would have if their accesses had been interleaved.
 */
static bool contended(const struct pmu *pmu, uint64_t line, bool store)
{
	struct owner *owner = &owners[line % OWNERS];
	bool taken = false;

	if (owner->line != line) {
		if (!store)
			return false;
		*owner = (struct owner){ line };
	}
	if (owner->writer && owner->writer != pmu) {
		if (owner->writes >= BUSY_WRITES && ++owner->handovers >= SHARED_HANDOVERS) {
			owner->debtor = pmu;
			owner->debt = MIN(owner->writes, MAX_DEBT);
		}
		owner->writer = NULL;
		owner->writes = 0;
		taken = true;
	} else if (owner->debtor == pmu && owner->debt && (!store || !pmu->load.valid)) {
		owner->debt--;
		taken = true;
	}
	if (store) {
		owner->writer = pmu;
		owner->writes++;
	}
	return taken;
}

static enum level find_level(const struct pmu *pmu, uint64_t line, bool store)
{
	enum level level = LEVEL_MEMORY;

	if (touch(pmu->caches->l1[line % L1_SETS], line))
		level = LEVEL_L1;
	else if (touch(pmu->caches->l2[line % L2_SETS], line))
		level = LEVEL_L2;
	else if (touch(l3[line % L3_SETS], line))
		level = LEVEL_L3;
	return contended(pmu, line, store) ? LEVEL_CONTENDED : level;
}

void caches_access(unsigned int cpu, uint32_t info, uint64_t address, void *instruction)
{
	struct pmu *pmu = &pmus[cpu];

	if (!pmu->running)
		return;
	bool store = qemu_plugin_mem_is_store(info);
	enum level level = find_level(pmu, address >> LINE_SHIFT, store);
	struct access access = { address, level, latencies[level], qemu_plugin_mem_size_shift(info),
				 true };
	uint32_t *signals = pmu->signals;

	signals[L1_MISSES] += level > LEVEL_L1;
	signals[L2_HITS] += level == LEVEL_L2;
	signals[L2_MISSES] += level > LEVEL_L2;
	signals[L3_HITS] += level == LEVEL_L3 || level == LEVEL_CONTENDED;
	signals[L3_MISSES] += level == LEVEL_MEMORY;
	signals[CONTENDED] += level == LEVEL_CONTENDED;
	pmu->stall_cycles += access.latency - latencies[LEVEL_L1];
	/* QEMU reports an atomic update as a store alone. */
	if (!store || ((const struct instruction *)instruction)->locked) {
		signals[L1_HITS] += level == LEVEL_L1;
		signals[SLOW_LOADS] += access.latency > pmu->r.latency_threshold;
		pmu->load = access;
	}
	if (store)
		pmu->store = access;
}
