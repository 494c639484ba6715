/* Intel's architectural PMU, versions 2 to 6: its CPUID leaves and its registers. */
#include "pmu.h"

enum { EAX, EBX, ECX, EDX };
enum { COUNTER_WIDTH = 48, ARCHITECTURAL_EVENTS = 7 };

/* What every core of the processor has; a hybrid reports this in leaf 0xA. */
static struct core common_counters(void)
{
	const struct core *first = model->cores[0];
	const struct core *second = model->cores[1] ?: first;

	return (struct core){ first->general & second->general, first->fixed & second->fixed };
}

/* A hypervisor's PMU is the bare minimum: no capabilities register, so no full-width writes. */
static bool has_capabilities(void)
{
	return !model->hypervisor;
}

static void describe_counters(uint32_t leaf[4])
{
	struct core common = common_counters();

	leaf[EAX] = model->version | __builtin_popcount(common.general) << 8 | COUNTER_WIDTH << 16 |
		    ARCHITECTURAL_EVENTS << 24;
	leaf[EBX] = 0;
	leaf[ECX] = model->version >= 5 ? common.fixed : 0;
	leaf[EDX] =
		__builtin_popcount(common.fixed) | COUNTER_WIDTH << 5 | (model->version >= 5) << 15;
}

static void describe_this_core(const struct core *core, uint32_t subleaf, uint32_t leaf[4])
{
	leaf[EAX] = subleaf == 0 ? 3 : subleaf == 1 ? core->general : 0;
	leaf[EBX] = subleaf == 0 ? 3 : subleaf == 1 ? core->fixed : 0;
}

void intel_cpuid(const struct pmu *pmu, uint32_t number, uint32_t subleaf, uint32_t leaf[4])
{
	bool hybrid = model->cores[1];

	if (number == 1) {
		leaf[ECX] |= has_capabilities() << 15 | !!model->pebs_format << 2;
		leaf[EDX] |= !!model->pebs_format << 21;
	} else if (number == 7 && subleaf == 0) {
		leaf[EAX] |= model->version >= 6;
		leaf[EDX] |= hybrid << 15 | (model->lbr == LBR_ARCH) << 19 |
			     model->meltdown_immune << 29;
	} else if (number == 7 && subleaf == 1) {
		leaf[EAX] |= (model->version >= 6) << 8;
	} else if (number == 0xa) {
		describe_counters(leaf);
	} else if (number == 0x1a && hybrid) {
		leaf[EAX] = pmu->core->hybrid_id;
	} else if (number == 0x1c && model->lbr == LBR_ARCH) {
		leaf[EAX] = BITS(model->lbr_depth / 8 - 1, 0) | BIT(31);
		leaf[EBX] = leaf[ECX] = 7;
	} else if (number == 0x23 && model->version >= 6) {
		describe_this_core(pmu->core, subleaf, leaf);
	}
}

static uint64_t capabilities(const struct core *core)
{
	/* Alder Lake's P-cores have the metrics and do not say so. */
	bool admits_metrics = core->topdown_levels && !(model->cores[1] && model->version == 5);
	uint64_t value = (model->lbr == LBR_ARCH ? 0x3f : model->lbr_format) | BIT(13) |
			 model->pebs_format << 8 | admits_metrics << 15;

	if (model->pebs_format)
		value |= BIT(6) | BIT(7) | (model->pebs_format >= 4) << 14;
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
	if (model->pebs_format >= 4)
		writable |= BIT(34);
	if (model->version >= 6) {
		writable |= BIT(36) | BITS(47, 40);
		msr_define_data(pmu, 0x1900 + 4 * i, count, COUNTER_MASK);
		msr_define_control(pmu, 0x1901 + 4 * i, name, &pmu->r.select[i], writable);
	}
	if (i >= 8)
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

	if (model->pebs_format >= 4)
		control |= BIT(32);
	for_each_set_bit(i, pmu->core->fixed) {
		writable |= control << 4 * i;
		if (i < 4)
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
	/* Fast strings, a PMU, no BTS, and PEBS or not. */
	uint64_t misc_enable = BIT(0) | BIT(7) | BIT(11) | !model->pebs_format << 12;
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
