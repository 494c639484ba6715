// SPDX-License-Identifier: GPL-2.0
#include <linux/math64.h>
#include <linux/moduleparam.h>

#include "pmu/claim.h"
#include "pmu/intel.h"
#include "pmu/intel_discover.h"
#include "pmu/intel_msr.h"
#include "pmu/intel_nmi.h"
#include "pmu/lbr.h"
#include "pmu/pebs.h"

#define FIXED_KERNEL BIT_ULL(0)
#define FIXED_USER BIT_ULL(1)
#define FIXED_INTERRUPT BIT_ULL(3)
#define FIXED_ADAPTIVE BIT_ULL(32)
#define ANY_FIXED_ENABLED 0x33333333

static bool careful;
module_param(careful, bool, 0644);
MODULE_PARM_DESC(careful, "Stop Intel's counters during every interrupt, as perf does");

bool sep_intel_follows_kvm;

static const u32 extra_msrs[SEP_EXTRA_COUNT] = {
	[SEP_EXTRA_OFFCORE_0] = 0x1a6,
	[SEP_EXTRA_OFFCORE_1] = 0x1a7,
	[SEP_EXTRA_LOAD_LATENCY] = 0x3f6,
	[SEP_EXTRA_FRONTEND] = 0x3f7,
};

static const char *intel_check(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	u64 bit = BIT_ULL(assignment->counter);

	if (!(bit & SEP_GENERAL_COUNTERS) && (assignment->code || assignment->extra_register))
		return "a fixed counter or metric takes no event code";
	if (assignment->code & ~pmu->code_bits)
		return "an event code sets bits that this processor lacks or the driver owns";
	if (bit & SEP_METRIC_COUNTERS && sep_assignment_samples(assignment))
		return "a topdown metric can be counted but not sampled";
	return NULL;
}

static u64 intel_footprint(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	return BIT_ULL(assignment->counter);
}

/* A fixed counter's select is its share of the control register. */
static void prepare_fixed(const struct sep_pmu *pmu, struct sep_counter *counter, bool adaptive)
{
	unsigned int index = counter->assignment.counter - SEP_COUNTER_FIXED(0);
	u64 bits = (counter->select & SELECT_KERNEL ? FIXED_KERNEL : 0) |
		   (counter->select & SELECT_USER ? FIXED_USER : 0) |
		   (counter->select & SELECT_INTERRUPT ? FIXED_INTERRUPT : 0) |
		   (adaptive ? FIXED_ADAPTIVE : 0);

	counter->select = bits << (4 * index);
	counter->msr = pmu->fixed_base + index * pmu->msr_stride;
	counter->mask = pmu->fixed_mask;
}

static void intel_prepare(const struct sep_pmu *pmu, struct sep_counter *counter)
{
	bool adaptive = counter->assignment.flags & SEP_EVENT_PRECISE && pmu->adaptive_pebs;
	u8 event = counter->assignment.code;

	if (BIT_ULL(counter->assignment.counter) & SEP_FIXED_COUNTERS)
		prepare_fixed(pmu, counter, adaptive);
	else if (adaptive)
		counter->select |= INTEL_SELECT_ADAPTIVE;
	counter->dense = !counter->select_msr || event == EVENT_CYCLES ||
			 event == EVENT_INSTRUCTIONS || event == EVENT_BRANCHES;
	sep_intel_limit_period(pmu, counter);
}

/* Which bits of an extra register exist depends on the model, so the hardware is asked. */
static int claim_other_registers(struct sep_cpu *cpu)
{
	const struct sep_counter *counter;

	sep_for_each_counter(counter, cpu) {
		const struct sep_assignment *assignment = &counter->assignment;
		u32 msr = extra_msrs[assignment->extra_register];

		if (msr &&
		    !(sep_pmu_save(cpu, msr) && sep_try_write_msr(msr, assignment->extra_value) &&
		      sep_read_msr(msr) == assignment->extra_value))
			return sep_pmu_refuse(cpu, -EOPNOTSUPP,
					      "the processor refuses an event's extra register");
		if (BIT_ULL(assignment->counter) & SEP_METRIC_COUNTERS &&
		    !sep_pmu_save(cpu, INTEL_METRICS))
			return sep_pmu_refuse(cpu, -EOPNOTSUPP, "there are no topdown metrics");
	}
	return 0;
}

static enum sep_sequence choose_sequence(const struct sep_cpu *cpu)
{
	if (cpu->has_precise || cpu->wanted & SEP_WANT_LBR)
		return SEP_SEQUENCE_RECORDS;
	return cpu->pmu.short_handler && !READ_ONCE(careful) ? SEP_SEQUENCE_RUNNING
							     : SEP_SEQUENCE_STOPPED;
}

static int intel_claim(struct sep_cpu *cpu)
{
	bool has_fixed = cpu->pmu.info.counters & SEP_FIXED_COUNTERS;
	int error;

	if (cpu->has_precise && native_read_cr4() & X86_CR4_VMXE &&
	    !READ_ONCE(sep_intel_follows_kvm))
		return sep_pmu_refuse(cpu, -EOPNOTSUPP, "PEBS is unsafe beside this hypervisor");
	/* Saved first, to be restored last: nothing counts until the rest is as it was. */
	if (!sep_pmu_save(cpu, INTEL_GLOBAL_CONTROL) ||
	    (has_fixed && !sep_pmu_save(cpu, INTEL_FIXED_CONTROL)))
		return sep_pmu_refuse(cpu, -ENODEV, "the advertised PMU does not exist");
	if (has_fixed && sep_read_msr(INTEL_FIXED_CONTROL) & ANY_FIXED_ENABLED)
		return sep_pmu_refuse(cpu, -EBUSY,
				      "firmware or another driver is using a fixed counter");
	error = sep_pmu_claim_counters(cpu);
	if (error)
		return error;
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	cpu->hardware.sequence = choose_sequence(cpu);
	return claim_other_registers(cpu) ?: sep_pebs_claim(cpu) ?: sep_lbr_claim(cpu);
}

/* The interrupt for any of them may still be on its way. */
static void acknowledge_all(void)
{
	u64 status = sep_intel_own_status(sep_read_msr(INTEL_GLOBAL_STATUS));

	if (!status)
		return;
	sep_write_msr(INTEL_GLOBAL_ACK, status);
	sep_nmi_expect_late();
}

/* KVM may have left perf's buffer, which is none, in the place of ours, even during a pause. */
static void load_pebs(struct sep_cpu *cpu)
{
	if (cpu->hardware.in_guest || READ_ONCE(sep_intel_follows_kvm))
		sep_pebs_claim(cpu);
	cpu->hardware.in_guest = false;
	if (cpu->precise)
		sep_pebs_load(cpu);
}

static void intel_load(struct sep_cpu *cpu)
{
	struct sep_hardware *hardware = &cpu->hardware;
	u64 set = cpu->loaded & ~SEP_METRIC_COUNTERS;
	struct sep_counter *counter;

	hardware->global_control = set;
	hardware->fixed_control = 0;
	sep_for_each_in(counter, cpu, set) {
		const struct sep_assignment *assignment = &counter->assignment;

		if (assignment->extra_register)
			sep_write_msr(extra_msrs[assignment->extra_register],
				      assignment->extra_value);
		sep_counter_load(counter);
		if (counter->select_msr)
			sep_write_msr(counter->select_msr, counter->select);
		else
			hardware->fixed_control |= counter->select;
	}
	/* The metrics are shares of the slots counter, which had to be zeroed before them. */
	if (cpu->loaded & SEP_METRIC_COUNTERS) {
		sep_write_msr(INTEL_METRICS, 0);
		hardware->global_control |= INTEL_GLOBAL_METRICS;
	}
	if (hardware->fixed_control)
		sep_write_msr(INTEL_FIXED_CONTROL, hardware->fixed_control);
	load_pebs(cpu);
	acknowledge_all();
	sep_lbr_start(cpu);
	sep_unmask_interrupt();
	sep_write_msr(INTEL_GLOBAL_CONTROL, hardware->global_control);
}

static void intel_freeze(struct sep_cpu *cpu)
{
	u64 stopped = cpu->hardware.global_control & ~sep_read_msr(INTEL_GLOBAL_CONTROL);

	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	if (stopped && !in_nmi() && !cpu->throttle.since)
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_DISTURBED);
}

static void unload_metrics(struct sep_cpu *cpu)
{
	u64 slots = sep_read_msr(cpu->on[SEP_COUNTER_SLOTS]->msr) & cpu->pmu.fixed_mask;
	u64 shares = sep_read_msr(INTEL_METRICS), set = cpu->loaded & SEP_METRIC_COUNTERS;
	struct sep_counter *counter;

	sep_for_each_in(counter, cpu, set) {
		u8 share = shares >> 8 * (counter->assignment.counter - SEP_COUNTER_METRIC(0));

		counter->count += mul_u64_u32_div(slots, share, U8_MAX);
	}
}

static void intel_unload(struct sep_cpu *cpu)
{
	u64 set = cpu->loaded & ~SEP_METRIC_COUNTERS;
	u64 fixed_control = cpu->hardware.fixed_control;
	struct sep_counter *counter;
	bool intact = true;

	sep_lbr_stop(cpu);
	if (cpu->precise)
		sep_pebs_unload(cpu);
	if (cpu->loaded & SEP_METRIC_COUNTERS)
		unload_metrics(cpu);
	sep_for_each_in(counter, cpu, set) {
		sep_counter_unload(counter);
		if (counter->select_msr) {
			intact &= sep_read_msr(counter->select_msr) == counter->select;
			sep_write_msr(counter->select_msr, 0);
		}
	}
	if (fixed_control) {
		intact &= sep_read_msr(INTEL_FIXED_CONTROL) == fixed_control;
		sep_write_msr(INTEL_FIXED_CONTROL, 0);
	}
	acknowledge_all();
	if (!intact)
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_DISTURBED);
}

void sep_intel_enter_guest(struct sep_cpu *cpu)
{
	struct sep_hardware *hardware = &cpu->hardware;
	struct sep_counter *counter;
	u64 set = cpu->precise;
	bool running;

	if (!set || hardware->in_guest)
		return;
	running = sep_cpu_hold();
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	sep_pebs_unload(cpu);
	/* One that has overflowed, and not yet had its record, must overflow again. */
	sep_for_each_in(counter, cpu, set) {
		sep_counter_unload(counter);
		sep_counter_load(counter);
	}
	hardware->in_guest = true;
	hardware->global_control &= ~cpu->precise;
	sep_cpu_report_trouble(cpu, SEP_TROUBLE_GUEST);
	if (running) {
		sep_write_msr(INTEL_GLOBAL_CONTROL, hardware->global_control);
		sep_cpu_release();
	}
}

void sep_intel_leave_guest(struct sep_cpu *cpu)
{
	struct sep_hardware *hardware = &cpu->hardware;

	if (!hardware->in_guest || !sep_cpu_hold())
		return;
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	hardware->global_control |= cpu->precise;
	load_pebs(cpu);
	sep_write_msr(INTEL_GLOBAL_CONTROL, hardware->global_control);
	sep_cpu_release();
}

static u32 intel_reserved_select(const struct sep_pmu *pmu, unsigned int counter)
{
	return INTEL_SELECT + counter;
}

const struct sep_pmu_ops sep_intel_ops = {
	.discover = sep_intel_discover,
	.check = intel_check,
	.footprint = intel_footprint,
	.prepare = intel_prepare,
	.claim = intel_claim,
	.load = intel_load,
	.freeze = intel_freeze,
	.unload = intel_unload,
	.handle_nmi = sep_intel_handle_nmi,
	.reserved_select = intel_reserved_select,
};
