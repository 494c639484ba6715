// SPDX-License-Identifier: GPL-2.0
/* CPUID outranks the model, since hypervisors show a model without it. */
#include <linux/bitfield.h>

#include "pmu/intel_discover.h"
#include "pmu/intel_msr.h"

#define LEGACY_COUNTER 0xc1
#define FULL_WIDTH_COUNTER 0x4c1
#define FIXED_COUNTER 0x309
#define V6_COUNTER 0x1900
#define V6_FIXED_COUNTER 0x1980
#define V6_STRIDE 4
#define MISC_ENABLE 0x1a0
#define MISC_ENABLE_NO_PEBS BIT_ULL(12)

#define CAPABILITIES 0x345
#define CAN_LBR_FORMAT GENMASK_ULL(5, 0)
#define CAN_PEBS_FORMAT GENMASK_ULL(11, 8)
#define CAN_FULL_WIDTH BIT_ULL(13)
#define CAN_ADAPTIVE_PEBS BIT_ULL(14)
#define CAN_METRICS BIT_ULL(15)

#define CAN_MEMORY_GROUP BIT(30) /* of architectural PEBS */

#define CORE_TYPE_ATOM 0x20
#define CORE_TYPE_CORE 0x40

/* The big cores in order, after the small ones. */
enum generation {
	UNKNOWN,
	TREMONT,
	GRACEMONT,
	NEHALEM,
	SANDY_BRIDGE,
	HASWELL,
	BROADWELL,
	SKYLAKE,
	ICE_LAKE,
	GOLDEN_COVE,
};

/* Some of these are sold with their big cores alone, and then do not call themselves hybrid. */
static bool is_hybrid_model(const struct sep_pmu_info *info)
{
	static const u8 models[] = { 0x97, 0x9a, 0xb7, 0xba, 0xbf, 0xd7, 0xaa, 0xac,
				     0xb5, 0xbd, 0xc5, 0xc6, 0xcc, 0xd5, 0xe5 };

	return info->family == 6 && memchr(models, info->model, sizeof(models));
}

static enum generation generation_of(const struct sep_pmu_info *info)
{
	static const u8 models[][12] = {
		[TREMONT] = { 0x86, 0x96, 0x9c },
		[GRACEMONT] = { 0xaf, 0xb6, 0xbe, 0xdd },
		[NEHALEM] = { 0x1a, 0x1e, 0x1f, 0x25, 0x2c, 0x2e, 0x2f },
		[SANDY_BRIDGE] = { 0x2a, 0x2d, 0x3a, 0x3e },
		[HASWELL] = { 0x3c, 0x3f, 0x45, 0x46 },
		[BROADWELL] = { 0x3d, 0x47, 0x4f, 0x56 },
		[SKYLAKE] = { 0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6 },
		[ICE_LAKE] = { 0x6a, 0x6c, 0x7d, 0x7e, 0x8c, 0x8d, 0xa7 },
		[GOLDEN_COVE] = { 0x8f, 0xcf, 0xad, 0xae },
	};

	if (info->family != 6 || !info->model)
		return UNKNOWN;
	for (size_t i = 0; i < ARRAY_SIZE(models); i++)
		if (memchr(models[i], info->model, sizeof(models[i])))
			return i;
	if (!is_hybrid_model(info))
		return UNKNOWN;
	return info->core_type >> 24 == CORE_TYPE_ATOM ? GRACEMONT : GOLDEN_COVE;
}

static u64 lowest_bits(unsigned int count)
{
	return BIT_ULL(min(count, 63U)) - 1;
}

/* Leaf 0x23 describes this core alone. Its first subleaf says which others there are. */
static struct sep_cpuid extended_leaf(unsigned int subleaf)
{
	if (sep_cpuid(7, 0).eax < 1 || !(sep_cpuid(7, 1).eax & BIT(8)) ||
	    (subleaf && !(sep_cpuid(0x23, 0).eax & BIT(subleaf))))
		return (struct sep_cpuid){};
	return sep_cpuid(0x23, subleaf);
}

static void find_counters(struct sep_pmu *pmu, struct sep_cpuid leaf)
{
	struct sep_pmu_info *info = &pmu->info;
	u64 general = lowest_bits(FIELD_GET(GENMASK(15, 8), leaf.eax));
	u64 fixed = lowest_bits(FIELD_GET(GENMASK(4, 0), leaf.edx));
	struct sep_cpuid extended = extended_leaf(0), own = extended_leaf(1);

	if (info->version >= 5)
		fixed |= leaf.ecx;
	if (extended.ebx & BIT(0))
		pmu->code_bits |= GENMASK_ULL(47, 40); /* the second unit mask */
	if (extended.ebx & BIT(1))
		pmu->code_bits |= BIT_ULL(36); /* the counter mask compares for equality */
	if (own.eax) {
		general = own.eax;
		fixed = own.ebx;
	} else if (info->core_type >> 24 == CORE_TYPE_CORE && general == 0x3f && fixed == 0x7) {
		/* Alder and Raptor Lake list only what both kinds of core have. */
		general = 0xff;
		fixed = 0xf;
	}
	/* Before version 6 the registers of further counters have no agreed address. */
	if (info->version < 6)
		general &= lowest_bits(10);
	/* Microcode borrows this counter to make transactions abort. */
	if (boot_cpu_has(X86_FEATURE_TSX_FORCE_ABORT) && !(sep_cpuid(7, 0).edx & BIT(11)))
		general &= ~BIT_ULL(3);
	/* The control register has room for eight fixed counters. */
	info->counters = (general & SEP_GENERAL_COUNTERS) | (fixed & 0xff) << SEP_COUNTER_FIXED(0);
	pmu->general_mask = lowest_bits(FIELD_GET(GENMASK(23, 16), leaf.eax));
	pmu->fixed_mask = lowest_bits(FIELD_GET(GENMASK(12, 5), leaf.edx));
}

static void find_registers(struct sep_pmu *pmu, u64 capabilities)
{
	bool full_width = capabilities & CAN_FULL_WIDTH;

	if (pmu->info.version >= 6) {
		pmu->counter_base = V6_COUNTER;
		pmu->select_base = V6_COUNTER + 1;
		pmu->fixed_base = V6_FIXED_COUNTER;
		pmu->msr_stride = V6_STRIDE;
		/* perf reserves these addresses, which the kernel's bitmap does not cover. */
		pmu->info.features |= SEP_PMU_UNGUARDED;
	} else {
		pmu->counter_base = full_width ? FULL_WIDTH_COUNTER : LEGACY_COUNTER;
		pmu->select_base = INTEL_SELECT;
		pmu->fixed_base = FIXED_COUNTER;
		pmu->msr_stride = 1;
	}
	/* A write to a legacy counter extends the sign of bit 31. */
	pmu->max_period = full_width ? pmu->general_mask / 2 : S32_MAX;
}

static void find_metrics(struct sep_pmu_info *info, u64 capabilities)
{
	enum generation generation = generation_of(info);
	bool hybrid_big = is_hybrid_model(info) && generation == GOLDEN_COVE;
	u64 metrics;

	if (!(info->counters & BIT_ULL(SEP_COUNTER_SLOTS)))
		return;
	/* The big cores of hybrid parts have the metrics but do not say so. */
	if (capabilities & CAN_METRICS || (hybrid_big && sep_try_read_msr(INTEL_METRICS, &metrics)))
		info->counters |= lowest_bits(generation == GOLDEN_COVE ? 8 : 4)
				  << SEP_COUNTER_METRIC(0);
}

static void find_architectural_pebs(struct sep_pmu *pmu)
{
	struct sep_pmu_info *info = &pmu->info;
	struct sep_cpuid counters = extended_leaf(5);

	info->precision = SEP_PRECISION_UNKNOWN_FORMAT;
	if (info->version < 6 || !counters.eax || !(extended_leaf(4).ebx & CAN_MEMORY_GROUP))
		return;
	info->precision = SEP_PRECISION_READY;
	info->pebs_format = PEBS_ARCHITECTURAL;
	info->precise_counters = info->counters & ~SEP_METRIC_COUNTERS &
				 (counters.eax | (u64)counters.ecx << SEP_COUNTER_FIXED(0));
}

static void find_pebs(struct sep_pmu *pmu, u64 capabilities)
{
	struct sep_pmu_info *info = &pmu->info;
	unsigned int format = FIELD_GET(CAN_PEBS_FORMAT, capabilities);
	struct sep_cpuid basic = sep_cpuid(1, 0);
	u64 misc;

	if (format == PEBS_ARCHITECTURAL) {
		find_architectural_pebs(pmu);
		return;
	}
	/* It needs the debug store, in its 64-bit layout. */
	if (!(basic.edx & BIT(21)) || !(basic.ecx & BIT(2)) ||
	    !sep_try_read_msr(MISC_ENABLE, &misc) || misc & MISC_ENABLE_NO_PEBS)
		return;
	if (format < 2 || format > 6) {
		info->precision = SEP_PRECISION_UNKNOWN_FORMAT;
		return;
	}
	info->precision = SEP_PRECISION_READY;
	info->pebs_format = format;
	pmu->adaptive_pebs = format >= 4 && capabilities & CAN_ADAPTIVE_PEBS;
	/* Silvermont and Goldmont have it on one counter. */
	info->precise_counters = info->counters & (generation_of(info) >= HASWELL ? 0xf : 0x1);
	/* Format 4 has reload values for eight general and four fixed counters. */
	if (pmu->adaptive_pebs)
		info->precise_counters =
			info->counters & (format == 4 ? 0xf000000ffULL : ~SEP_METRIC_COUNTERS);
}

static void find_lbr(struct sep_pmu *pmu, u64 capabilities)
{
	struct sep_pmu_info *info = &pmu->info;
	enum generation generation = generation_of(info);

	pmu->lbr_freezes = true;
	if (sep_cpuid(7, 0).edx & BIT(19)) {
		struct sep_cpuid leaf = sep_cpuid(0x1c, 0);
		u32 depths = leaf.eax & lowest_bits(SEP_MAX_BRANCHES / 8);

		/* It takes the filters by privilege and by kind. */
		if (!depths || (leaf.ebx & 3) != 3)
			return;
		pmu->lbr = SEP_LBR_ARCHITECTURAL;
		info->branch_depth = 8 * fls(depths);
		if (leaf.ebx & BIT(2))
			info->features |= SEP_PMU_CALL_STACK;
	} else if (capabilities & CAN_LBR_FORMAT && generation >= NEHALEM &&
		   generation <= ICE_LAKE) {
		pmu->lbr = SEP_LBR_LEGACY;
		info->branch_depth = generation >= SKYLAKE ? 32 : 16;
		if (generation >= HASWELL)
			info->features |= SEP_PMU_CALL_STACK;
	}
}

void sep_intel_discover(struct sep_pmu *pmu)
{
	struct sep_pmu_info *info = &pmu->info;
	struct sep_cpuid leaf = sep_cpuid(0xa, 0);
	enum generation generation;
	u64 capabilities = 0;

	info->vendor = SEP_VENDOR_INTEL;
	info->version = FIELD_GET(GENMASK(7, 0), leaf.eax);
	/* Version 1 has no global control or status. */
	if (info->version < 2)
		return;
	if (sep_cpuid(7, 0).edx & BIT(15))
		info->core_type = sep_cpuid(0x1a, 0).eax;
	if (sep_cpuid(1, 0).ecx & BIT(15))
		sep_try_read_msr(CAPABILITIES, &capabilities);

	pmu->code_bits = SELECT_COMMON_CODE;
	if (info->version >= 3 && !(leaf.edx & BIT(15)))
		pmu->code_bits |= BIT_ULL(21); /* both threads of the core */
	if (boot_cpu_has(X86_FEATURE_RTM))
		pmu->code_bits |= BIT_ULL(32); /* only within transactions */
	find_counters(pmu, leaf);
	find_registers(pmu, capabilities);
	find_metrics(info, capabilities);
	find_pebs(pmu, capabilities);
	find_lbr(pmu, capabilities);

	generation = generation_of(info);
	pmu->short_handler = generation >= HASWELL;
	if (generation >= HASWELL || generation == TREMONT)
		pmu->unmask = SEP_UNMASK_LATE;
	else if (generation == GRACEMONT)
		pmu->unmask = SEP_UNMASK_MIDDLE;
}

void sep_intel_limit_period(const struct sep_pmu *pmu, struct sep_counter *counter)
{
	const struct sep_assignment *assignment = &counter->assignment;
	enum generation generation = generation_of(&pmu->info);
	bool instructions = (u8)assignment->code == EVENT_INSTRUCTIONS;

	if (generation == NEHALEM || generation == HASWELL)
		counter->min_period = 32;
	if (instructions && (generation == HASWELL || generation == BROADWELL))
		counter->min_period = 128;
	if (instructions && generation == BROADWELL)
		counter->period_step = 64;
	if (!(assignment->flags & SEP_EVENT_PRECISE))
		return;
	/* The counters with precise distribution need time to get ready. */
	if (pmu->info.pebs_format >= 4 &&
	    (assignment->counter <= 1 || assignment->counter == SEP_COUNTER_FIXED(0)))
		counter->min_period = 128;
	/* The reload value has 32 bits. */
	if (pmu->info.pebs_format == PEBS_ARCHITECTURAL)
		counter->max_period = S32_MAX;
}
