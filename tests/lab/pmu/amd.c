/* AMD's counters: the legacy four, the extension's six, and PerfMonV2's global registers. */
#include <string.h>

#include "pmu.h"

enum { EAX, EBX, ECX, EDX };
enum { LEGACY_COUNTERS = 4, CAN_FREEZE_LBR = 4 };

#define SELECT_WRITABLE ((BITS(35, 0) & ~BIT(19) & ~BIT(21)) | BITS(41, 40))

void amd_cpuid(const struct pmu *pmu, uint32_t number, uint32_t leaf[4])
{
	if (number == 0x80000001)
		leaf[ECX] |= (model->version >= 1) << 23 | !!model->ibs << 10 | !!model->ibs << 3;
	else if (number == 0x8000001b)
		leaf[EAX] = model->ibs;
	else if (number == 0x80000022 && number <= model->last_leaf)
		memcpy(leaf, model->leaf, sizeof(model->leaf));
}

static void write_count(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	*msr->slot = value & COUNTER_MASK;
}

static void define_counter(struct pmu *pmu, int i, uint32_t select, uint32_t count)
{
	msr_define_control(pmu, select, g_strdup_printf("select%d", i), &pmu->r.select[i],
			   SELECT_WRITABLE);
	msr_define(pmu, (struct msr){ count, .slot = &pmu->r.count[i], .writable = ~0ULL,
				      .write = write_count });
}

static void define_global(struct pmu *pmu)
{
	uint64_t counters = pmu->core->general;

	msr_define_control(pmu, 0xc0000300, "status", &pmu->r.status, 0);
	msr_define_control(pmu, 0xc0000301, "global_ctrl", &pmu->r.global_ctrl, counters);
	/* Linux writes ones to the reserved bits here, and hardware lets it. */
	msr_define(pmu, (struct msr){ 0xc0000302, .writable = ~0ULL, .write = msr_clear_status });
	msr_define(pmu, (struct msr){ 0xc0000303, .writable = counters, .write = msr_set_status });
}

void amd_define_msrs(struct pmu *pmu)
{
	for (int i = 0; i < __builtin_popcount(pmu->core->general); i++) {
		if (i < LEGACY_COUNTERS)
			define_counter(pmu, i, 0xc0010000 + i, 0xc0010004 + i);
		if (model->version >= 1)
			define_counter(pmu, i, 0xc0010200 + 2 * i, 0xc0010201 + 2 * i);
	}
	if (model->version >= 2)
		define_global(pmu);
	msr_define_control(pmu, 0x1d9, "debugctl", &pmu->r.debugctl,
			   BITS(1, 0) | !!(model->leaf[EAX] & CAN_FREEZE_LBR) << 11);
	ibs_define_msrs(pmu);
	lbr_define_msrs(pmu);
}
