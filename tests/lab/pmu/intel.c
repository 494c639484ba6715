/* Intel's architectural PMU, versions 2 to 6: its CPUID leaves and its registers. */
#include <string.h>

#include "pebs.h"

enum { EAX, EBX, ECX, EDX };
enum { SMALL_CORE = 0x20 };

static bool has_adaptive_pebs(void)
{
	return model->pebs_format >= 4 && model->pebs_format != PEBS_ARCHITECTURAL;
}

/* A hypervisor's PMU is the bare minimum: no capabilities register, so no full-width writes. */
static bool has_capabilities(void)
{
	return !model->hypervisor;
}

void intel_cpuid(const struct pmu *pmu, uint32_t number, uint32_t subleaf, uint32_t leaf[4])
{
	const struct core *core = pmu->core;
	bool hybrid = model->cores[1], extended = core->leaf_23[0][EAX];

	if (number == 1) {
		leaf[ECX] |= has_capabilities() << 15 | !!model->pebs_format << 2;
		leaf[EDX] |= !!model->pebs_format << 21;
	} else if (number == 7 && subleaf == 0) {
		leaf[EAX] |= extended;
		leaf[EDX] |= hybrid << 15 | (model->lbr == LBR_ARCH) << 19 |
			     model->meltdown_immune << 29;
	} else if (number == 7 && subleaf == 1) {
		leaf[EAX] |= extended << 8;
	} else if (number == 0xa) {
		memcpy(leaf, model->leaf, sizeof(model->leaf));
	} else if (number == 0x1a && core->hybrid_id) {
		leaf[EAX] = core->hybrid_id;
	} else if (number == 0x1c && model->lbr == LBR_ARCH) {
		leaf[EAX] = core->hybrid_id >> 24 == SMALL_CORE ? 0xc000000b : 0x4000000b;
		leaf[EBX] = 7;
		leaf[ECX] = model->version >= 6 ? 0xf0007 : 7;
	} else if (number == 0x23 && extended && subleaf < G_N_ELEMENTS(core->leaf_23)) {
		memcpy(leaf, core->leaf_23[subleaf], sizeof(core->leaf_23[0]));
	}
}

static uint64_t capabilities(const struct core *core)
{
	bool admits_metrics = core->topdown_levels && !model->hides_metrics;
	uint64_t value = (model->lbr == LBR_ARCH ? 0x3f : model->lbr_format) | BIT(13) |
			 model->pebs_format << 8 | admits_metrics << 15;

	if (model->pebs_format)
		value |= BIT(6) | BIT(7) | has_adaptive_pebs() << 14;
	return value;
}

static void write_sign_extended(struct pmu *pmu, const struct msr *msr, uint64_t value)
{
	*msr->slot = (int32_t)value & COUNTER_MASK;
}

static void define_general(struct pmu *pmu, int i)
{
	uint64_t *count = &pmu->r.count[i];
	const char *name = g_strdup_printf("select%d", i);
	uint64_t writable = BITS(31, 0);

	if (model->version < 3 || model->version >= 5)
		writable &= ~BIT(21);
	if (has_adaptive_pebs())
		writable |= BIT(34);
	if (pmu->core->leaf_23[0][EBX])
		writable |= BIT(36) | BITS(47, 40);
	if (model->version >= 6) {
		msr_define_data(pmu, 0x1900 + 4 * i, count, COUNTER_MASK);
		msr_define_control(pmu, 0x1901 + 4 * i, name, &pmu->r.select[i], writable);
	}
	if (i >= 8 && model->version >= 6)
		return;
	msr_define_control(pmu, 0x186 + i, name, &pmu->r.select[i], writable);
	msr_define(pmu, (struct msr){ 0xc1 + i, .slot = count, .writable = ~0ULL,
				      .write = write_sign_extended });
	if (has_capabilities())
		msr_define_data(pmu, 0x4c1 + i, count, COUNTER_MASK);
}

static void define_fixed(struct pmu *pmu)
{
	uint64_t control = model->version == 3 || model->version == 4 ? 0xf : 0xb;
	uint64_t writable = 0;

	if (has_adaptive_pebs())
		control |= BIT(32);
	for_each_set_bit(i, pmu->core->fixed) {
		writable |= control << 4 * i;
		if (i < 4 || model->version < 6)
			msr_define_data(pmu, 0x309 + i, &pmu->r.count[FIXED + i], COUNTER_MASK);
		if (model->version >= 6)
			msr_define_data(pmu, 0x1980 + 4 * i, &pmu->r.count[FIXED + i],
					COUNTER_MASK);
	}
	msr_define_control(pmu, 0x38d, "fixed_ctrl", &pmu->r.fixed_ctrl, writable);
}

static uint64_t read_in_use(const struct pmu *pmu)
{
	uint64_t used = pmu->r.pebs_enable ? BIT(63) : 0;

	for_each_set_bit(i, pmu->core->general) {
		used |= pmu->r.select[i] & 0xff ? BIT(i) : 0;
		used |= pmu->r.select[i] & BIT(SELECT_INTERRUPT) ? BIT(63) : 0;
	}
	for_each_set_bit(i, pmu->core->fixed) {
		used |= pmu->r.fixed_ctrl >> 4 * i & 3 ? BIT(FIXED + i) : 0;
		used |= pmu->r.fixed_ctrl >> 4 * i & 8 ? BIT(63) : 0;
	}
	return used;
}

static void define_global(struct pmu *pmu)
{
	uint64_t counters = pmu->core->general | (uint64_t)pmu->core->fixed << FIXED |
			    (pmu->core->topdown_levels ? BIT(STATUS_METRICS) : 0);
	uint64_t status =
		counters | BITS(63, model->version >= 4 ? STATUS_LBR_FROZEN : STATUS_PEBS);

	if (model->pebs_format == PEBS_ARCHITECTURAL)
		status |= BIT(STATUS_ARCH_PEBS);
	msr_define_control(pmu, 0x38e, "status", &pmu->r.status, 0);
	msr_define_control(pmu, 0x38f, "global_ctrl", &pmu->r.global_ctrl, counters);
	msr_define(pmu, (struct msr){ 0x390, .writable = status, .write = msr_clear_status });
	if (model->version >= 4) {
		msr_define(pmu, (struct msr){ 0x391, .writable = status, .write = msr_set_status });
		msr_define(pmu, (struct msr){ 0x392, .read = read_in_use });
	}
}

static void define_extra(struct pmu *pmu)
{
	if (model->offcore_registers) {
		msr_define_control(pmu, 0x1a6, "offcore0", &pmu->r.offcore[0], ~0ULL);
		msr_define_control(pmu, 0x1a7, "offcore1", &pmu->r.offcore[1], ~0ULL);
	}
	if (pmu->core->frontend_register)
		msr_define_control(pmu, 0x3f7, "frontend", &pmu->r.frontend, BITS(23, 0));
}

void intel_define_msrs(struct pmu *pmu)
{
	bool stores_pebs = model->pebs_format && model->pebs_format != PEBS_ARCHITECTURAL;
	/* Fast strings, a PMU, no BTS, and PEBS in the debug store or not. */
	uint64_t misc_enable = BIT(0) | BIT(7) | BIT(11) | !stores_pebs << 12;
	/* Branch stepping, bus-lock traps, freezing the LBR, freezing in SMM; not the counters. */
	uint64_t debugctl = BITS(2, 1) | BIT(11) | BIT(14) | (model->lbr == LBR_LEGACY);

	for_each_set_bit(i, pmu->core->general)
		define_general(pmu, (int)i);
	define_fixed(pmu);
	define_global(pmu);
	define_extra(pmu);
	msr_define(pmu, (struct msr){ 0x1a0, .constant = misc_enable, .writable = ~0ULL });
	msr_define_control(pmu, 0x1d9, "debugctl", &pmu->r.debugctl, debugctl);
	if (has_capabilities())
		msr_define(pmu, (struct msr){ 0x345, .constant = capabilities(pmu->core) });
	/* ARCH_CAPABILITIES: safe from Meltdown and MDS, so Linux does not isolate page tables. */
	if (model->meltdown_immune)
		msr_define(pmu, (struct msr){ 0x10a, .constant = BIT(0) | BIT(5) });
	pebs_define_msrs(pmu);
	lbr_define_msrs(pmu);
	topdown_define_msrs(pmu);
}
