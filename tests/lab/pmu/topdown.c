/*
 * The pipeline's slots, four to a cycle. An instruction retires in three and loses one in the
 * front end: to latency after a taken branch, and otherwise to bandwidth. A divide is a heavy
 * operation, and the rest of its time is core bound. A cache miss is memory bound for its latency,
 * and a mispredicted branch wastes the slots of its penalty.
 */
#include "pmu.h"

enum { SLOTS_COUNTER = FIXED + 3, METRICS_PER_LEVEL = 4, WHOLE = 255 };

static void write_metrics(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	for (int i = 0; i < METRICS; i++)
		pmu->r.metric_slots[i] =
			(value >> 8 * i & 0xff) * pmu->r.count[SLOTS_COUNTER] / WHOLE;
}

void topdown_define_msrs(struct pmu *pmu)
{
	if (pmu->core->topdown_levels)
		msr_define(pmu, (struct msr){ 0x329, .read = topdown_metrics, .writable = ~0ULL,
					      .write = write_metrics });
}

uint64_t topdown_metrics(const struct pmu *pmu)
{
	const uint64_t *slots = pmu->r.metric_slots;
	uint64_t total = slots[0] + slots[1] + slots[2] + slots[3];
	uint64_t value = 0;

	for (int i = 0; total && i < pmu->core->topdown_levels * METRICS_PER_LEVEL; i++)
		value |= MIN((slots[i] * WHOLE + total / 2) / total, WHOLE) << 8 * i;
	return value;
}

static bool metrics_run(const struct pmu *pmu, bool kernel)
{
	uint64_t enables = BIT(STATUS_METRICS) | BIT(SLOTS_COUNTER);

	return (pmu->r.global_ctrl & enables) == enables &&
	       pmu->r.fixed_ctrl & BIT(kernel ? 12 : 13);
}

void topdown_advance(struct pmu *pmu, const struct retired *last)
{
	uint32_t *signals = pmu->signals;
	uint32_t instructions = signals[INSTRUCTIONS];
	uint32_t divides = (signals[CYCLES] - instructions) / (DIVIDE_CYCLES - 1);
	uint32_t penalty = last->mispredicted ? MISPREDICT_CYCLES : 0;
	uint32_t cycles = signals[CYCLES] + pmu->stall_cycles + penalty;

	signals[SLOTS] = cycles * SLOTS_PER_CYCLE;
	signals[RETIRING] = instructions * (SLOTS_PER_CYCLE - 1);
	signals[HEAVY_OPERATIONS] = divides * (SLOTS_PER_CYCLE - 1);
	signals[FRONTEND_BOUND] = instructions;
	signals[FETCH_LATENCY] = last->taken;
	signals[BAD_SPECULATION] = signals[MISPREDICT_SLOTS] = penalty * SLOTS_PER_CYCLE;
	signals[BACKEND_BOUND] = (cycles - instructions - penalty) * SLOTS_PER_CYCLE;
	signals[MEMORY_BOUND] = pmu->stall_cycles * SLOTS_PER_CYCLE;
	signals[ISSUED] = signals[RETIRING] + signals[BAD_SPECULATION];
	if (settings.stalls)
		signals[CYCLES] = cycles;
	if (metrics_run(pmu, last->kernel))
		for (int i = 0; i < METRICS; i++)
			pmu->r.metric_slots[i] += signals[RETIRING + i];
}
