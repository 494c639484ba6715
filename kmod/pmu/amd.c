// SPDX-License-Identifier: GPL-2.0
#include <linux/bitfield.h>

#include "nmi.h"
#include "pmu/amd.h"
#include "pmu/claim.h"
#include "pmu/ibs.h"
#include "pmu/lbr.h"
#include "pmu/msr.h"
#include "sample_quick.h"

#define LEGACY_SELECT 0xc0010000
#define LEGACY_COUNTER 0xc0010004
#define EXTENDED_SELECT 0xc0010200
#define EXTENDED_COUNTER 0xc0010201
#define GLOBAL_STATUS 0xc0000300
#define GLOBAL_CONTROL 0xc0000301
#define GLOBAL_CLEAR 0xc0000302

#define COUNTER_MASK GENMASK_ULL(47, 0)
#define COUNTER_SIGN BIT_ULL(47)
#define MASK_CHECKS 16
#define EVENT_BITS (GENMASK_ULL(7, 0) | GENMASK_ULL(35, 32))
#define EVENT_CYCLES 0x076
#define EVENT_INSTRUCTIONS 0x0c0
#define EVENT_BRANCHES 0x0c2
/* Retired floating-point operations can grow by more in a cycle than one counter can add. */
#define EVENT_FLOPS 0x003
/* On the next counter, this lends it that counter's adder and sixteen more bits. */
#define SELECT_MERGE (EVENT_BITS | SELECT_ENABLE)

static bool has_global_registers(const struct sep_pmu *pmu)
{
	return pmu->info.version >= 2;
}

/* No CPUID bit announces the first four counters, and a guest is told that it has them all. */
static bool counters_exist(const struct sep_pmu *pmu, unsigned int count)
{
	while (count--) {
		u64 select;

		if (!sep_try_read_msr(pmu->select_base + count * pmu->msr_stride, &select))
			return false;
		if (!(select & SELECT_ENABLE))
			return sep_pmu_counter_works(pmu->counter_base + count * pmu->msr_stride);
	}
	return true;
}

static void amd_discover(struct sep_pmu *pmu)
{
	struct sep_pmu_info *info = &pmu->info;
	bool extended = sep_cpuid(0x80000001, 0).ecx & BIT(23);
	struct sep_cpuid leaf = sep_cpuid(0x80000022, 0);
	unsigned int count = extended ? 6 : 4;

	info->vendor = SEP_VENDOR_AMD;
	info->version = 1;
	pmu->select_base = extended ? EXTENDED_SELECT : LEGACY_SELECT;
	pmu->counter_base = extended ? EXTENDED_COUNTER : LEGACY_COUNTER;
	pmu->msr_stride = extended ? 2 : 1;
	pmu->general_mask = COUNTER_MASK;
	pmu->max_period = COUNTER_MASK / 2;
	pmu->code_bits = SELECT_COMMON_CODE | EVENT_BITS;
	if (extended && leaf.eax & BIT(0) && FIELD_GET(GENMASK(3, 0), leaf.ebx)) {
		info->version = 2;
		count = FIELD_GET(GENMASK(3, 0), leaf.ebx);
	}
	if (!counters_exist(pmu, count))
		return;
	info->counters = BIT_ULL(count) - 1;
	if (has_global_registers(pmu) && leaf.eax & BIT(1) && FIELD_GET(GENMASK(9, 4), leaf.ebx)) {
		pmu->lbr = SEP_LBR_AMD;
		pmu->lbr_freezes = leaf.eax & BIT(2);
		info->branch_depth =
			min_t(u32, FIELD_GET(GENMASK(9, 4), leaf.ebx), SEP_MAX_BRANCHES);
	}
	sep_ibs_discover(pmu);
}

static bool is_paired(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	return (assignment->code & EVENT_BITS) == EVENT_FLOPS && pmu->info.family >= 0x17;
}

static const char *amd_check(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	if (assignment->extra_register)
		return "this processor has no extra registers";
	if (assignment->counter == SEP_COUNTER_IBS)
		return sep_ibs_check(pmu, assignment);
	if (assignment->code & ~pmu->code_bits)
		return "an event code sets bits that this processor lacks or the driver owns";
	if (is_paired(pmu, assignment) && assignment->counter % 2)
		return "this event needs an even counter, and the one after it";
	return NULL;
}

static u64 amd_footprint(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	return (is_paired(pmu, assignment) ? 3ULL : 1ULL) << assignment->counter;
}

static void amd_prepare(const struct sep_pmu *pmu, struct sep_counter *counter)
{
	u64 event = counter->assignment.code & EVENT_BITS;

	counter->dense =
		event == EVENT_CYCLES || event == EVENT_INSTRUCTIONS || event == EVENT_BRANCHES;
	if (counter->assignment.counter == SEP_COUNTER_IBS)
		sep_ibs_prepare(pmu, counter);
	else if (is_paired(pmu, &counter->assignment))
		counter->partner = pmu->msr_stride;
}

static int amd_claim(struct sep_cpu *cpu)
{
	bool global = has_global_registers(&cpu->pmu);
	const struct sep_counter *counter;
	int error;

	if (global && !sep_pmu_save(cpu, GLOBAL_CONTROL))
		return sep_pmu_refuse(cpu, -ENODEV, "the advertised PMU does not exist");
	error = sep_pmu_claim_counters(cpu);
	if (error)
		return error;
	if (global)
		sep_write_msr(GLOBAL_CONTROL, 0);
	sep_for_each_counter(counter, cpu) {
		if (counter->partner) {
			sep_pmu_save(cpu, counter->select_msr + counter->partner);
			sep_pmu_save(cpu, counter->msr + counter->partner);
		}
	}
	return sep_ibs_claim(cpu) ?: sep_lbr_claim(cpu);
}

/* A partner holds the top of the count, which is all ones while a period runs down. */
static __always_inline void load_partner(const struct sep_counter *counter)
{
	if (unlikely(counter->partner))
		sep_write_msr(counter->msr + counter->partner, counter->period ? U16_MAX : 0);
}

static void clear_status(const struct sep_cpu *cpu)
{
	u64 known = (cpu->pmu.info.counters & SEP_GENERAL_COUNTERS) | STATUS_LBR_FROZEN;

	sep_write_msr(GLOBAL_CLEAR, sep_read_msr(GLOBAL_STATUS) & known);
}

static void amd_load(struct sep_cpu *cpu)
{
	u64 set = cpu->loaded & SEP_GENERAL_COUNTERS;
	struct sep_counter *counter;

	cpu->hardware.global_control = 0;
	cpu->hardware.mask_checks_left = MASK_CHECKS;
	cpu->hardware.lone = NULL;
	sep_unmask_interrupt();
	sep_for_each_in(counter, cpu, set) {
		load_partner(counter);
		sep_counter_load(counter);
		if (counter->partner)
			sep_write_msr(counter->select_msr + counter->partner, SELECT_MERGE);
		sep_write_msr(counter->select_msr, counter->select);
		cpu->hardware.global_control |= amd_footprint(&cpu->pmu, &counter->assignment);
	}
	if (has_global_registers(&cpu->pmu)) {
		clear_status(cpu);
		sep_lbr_start(cpu);
		sep_write_msr(GLOBAL_CONTROL, cpu->hardware.global_control);
	}
	if (cpu->precise)
		sep_ibs_load(cpu);
	cpu->hardware.frozen = false;
}

static void amd_freeze(struct sep_cpu *cpu)
{
	u64 set = cpu->loaded & SEP_GENERAL_COUNTERS;
	const struct sep_counter *counter;

	if (cpu->hardware.frozen)
		return;
	cpu->hardware.frozen = true;
	if (has_global_registers(&cpu->pmu))
		sep_write_msr(GLOBAL_CONTROL, 0);
	if (cpu->precise)
		sep_ibs_freeze(cpu);
	sep_for_each_in(counter, cpu, set) {
		if (sep_read_msr(counter->select_msr) != counter->select)
			sep_cpu_report_trouble(cpu, SEP_TROUBLE_DISTURBED);
		sep_write_msr(counter->select_msr, 0);
		if (counter->partner)
			sep_write_msr(counter->select_msr + counter->partner, 0);
	}
}

static void amd_unload(struct sep_cpu *cpu)
{
	u64 set = cpu->loaded & SEP_GENERAL_COUNTERS;
	struct sep_counter *counter;

	sep_lbr_stop(cpu);
	sep_for_each_in(counter, cpu, set)
		sep_counter_unload(counter);
	if (has_global_registers(&cpu->pmu))
		clear_status(cpu);
}

static __always_inline void reload(const struct sep_counter *counter)
{
	load_partner(counter);
	sep_write_msr(counter->msr, -counter->period & counter->mask);
}

static noinline int serve_any_status(struct sep_cpu *cpu, u64 status, struct pt_regs *regs, u64 now)
{
	u64 due = status & cpu->interrupting, set = due;
	struct sep_counter *counter;

	sep_for_each_in(counter, cpu, set)
		sep_sample_interrupt(cpu, counter, regs, now);
	/* After the samples, which read frozen branch records; before any can overflow again. */
	if (due || status & STATUS_LBR_FROZEN)
		sep_write_msr(GLOBAL_CLEAR, due | (status & STATUS_LBR_FROZEN));
	set = due;
	sep_for_each_in(counter, cpu, set) {
		sep_counter_keep_overrun(counter);
		reload(counter);
	}
	return hweight64(due);
}

/* Counters keep running, and each overflow raises its own NMI, so one pass is enough. */
static __always_inline int serve_by_status(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	u64 status = sep_read_msr(GLOBAL_STATUS);
	struct sep_counter *counter;

	if (unlikely(!sep_nmi_is_simple(cpu, status)))
		return serve_any_status(cpu, status, regs, now);
	counter = cpu->on[__ffs64(status)];
	sep_sample_interrupt(cpu, counter, regs, now);
	sep_write_msr(GLOBAL_CLEAR, status);
	reload(counter);
	return 1;
}

/* The hardware never masks the interrupt, but some hypervisors do, so the first few are checked. */
static noinline void check_mask(struct sep_hardware *hardware)
{
	hardware->mask_checks_left--;
	if (apic->read(APIC_LVTPC) & APIC_LVT_MASKED) {
		sep_unmask_interrupt();
		hardware->mask_checks_left = MASK_CHECKS;
	}
}

/* With no status register, a counter has overflowed when it is no longer negative. */
static __always_inline bool serve_if_positive(struct sep_cpu *cpu, struct sep_counter *counter,
					      struct pt_regs *regs, u64 now)
{
	if (unlikely(sep_read_msr(counter->msr) & COUNTER_SIGN))
		return false;
	sep_sample_interrupt(cpu, counter, regs, now);
	reload(counter);
	return true;
}

static noinline int serve_any_signs(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	u64 set = cpu->interrupting;
	struct sep_counter *counter;
	int served = 0;

	if (cpu->hardware.mask_checks_left)
		check_mask(&cpu->hardware);
	else if (hweight64(set) == 1)
		cpu->hardware.lone = cpu->on[__ffs64(set)];
	sep_for_each_in(counter, cpu, set) {
		sep_counter_keep_overrun(counter);
		served += serve_if_positive(cpu, counter, regs, now);
	}
	return served;
}

static __always_inline int serve_by_sign(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	struct sep_counter *lone = cpu->hardware.lone;

	return likely(lone) ? serve_if_positive(cpu, lone, regs, now)
			    : serve_any_signs(cpu, regs, now);
}

static int amd_handle_nmi(unsigned int type, struct pt_regs *regs)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);
	int served = 0;
	u64 now;

	if (!sep_nmi_enter())
		return sep_nmi_unexplained();
	now = ktime_get_mono_fast_ns();
	if (likely(cpu->interrupting))
		served = has_global_registers(&cpu->pmu) ? serve_by_status(cpu, regs, now)
							 : serve_by_sign(cpu, regs, now);
	if (unlikely(cpu->precise))
		served += sep_ibs_serve(cpu, regs, now);
	return sep_nmi_leave(cpu, now, served, true);
}

static u32 amd_reserved_select(const struct sep_pmu *pmu, unsigned int counter)
{
	return pmu->select_base + counter * pmu->msr_stride;
}

const struct sep_pmu_ops sep_amd_ops = {
	.discover = amd_discover,
	.check = amd_check,
	.footprint = amd_footprint,
	.prepare = amd_prepare,
	.claim = amd_claim,
	.load = amd_load,
	.freeze = amd_freeze,
	.unload = amd_unload,
	.handle_nmi = amd_handle_nmi,
	.reserved_select = amd_reserved_select,
};
