// SPDX-License-Identifier: GPL-2.0
/*
 * Each sequence has a straight line for the usual case of one overflow, and a loop, out of line,
 * that takes over from any status that is not that.
 */
#include "nmi.h"
#include "pmu/intel_msr.h"
#include "pmu/intel_nmi.h"
#include "pmu/lbr.h"
#include "pmu/pebs.h"
#include "sample_quick.h"

/* Counters that still overflow after this many rounds are counting the handler itself. */
#define MOST_ROUNDS 16
#define STUCK_GAP_NS (10 * NSEC_PER_MSEC)

static __always_inline void serve_while_running(struct sep_cpu *cpu, struct sep_counter *counter,
						struct pt_regs *regs, u64 now)
{
	sep_sample_interrupt(cpu, counter, regs, now);
	sep_write_msr(counter->msr, -counter->period & counter->mask);
}

static noinline int keep_serving_running(struct sep_cpu *cpu, u64 status, struct pt_regs *regs,
					 u64 now)
{
	struct sep_counter *counter;
	int served = 0;

	for (int rounds = 0; rounds < MOST_ROUNDS; rounds++) {
		u64 due = status & cpu->interrupting;

		sep_write_msr(INTEL_GLOBAL_ACK, sep_intel_own_status(status));
		served += hweight64(due);
		sep_for_each_in(counter, cpu, due) {
			sep_counter_keep_overrun(counter);
			serve_while_running(cpu, counter, regs, now);
		}
		sep_unmask_interrupt();
		status = sep_read_msr(INTEL_GLOBAL_STATUS);
		if (!(status & cpu->interrupting))
			return served;
	}
	sep_throttle_begin(cpu, STUCK_GAP_NS);
	return served;
}

/*
 * The short sequence, for the big cores from Haswell on: counters keep running, and the few events
 * between an overflow and its reload, which are mostly the interrupt's own, go uncounted.
 */
static __always_inline int serve_running(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	u64 status = sep_read_msr(INTEL_GLOBAL_STATUS);

	if (unlikely(!sep_nmi_is_simple(cpu, status)))
		return keep_serving_running(cpu, status, regs, now);
	sep_write_msr(INTEL_GLOBAL_ACK, status);
	serve_while_running(cpu, cpu->on[__ffs64(status)], regs, now);
	sep_unmask_interrupt();
	/* An overflow while the interrupt was masked raised none, and never will. */
	status = sep_read_msr(INTEL_GLOBAL_STATUS);
	if (unlikely(status & cpu->interrupting))
		return 1 + keep_serving_running(cpu, status, regs, now);
	return 1;
}

/* Starts the next period, less what was counted since the overflow. */
static __always_inline void reload_exactly(struct sep_counter *counter)
{
	u64 excess = sep_read_msr(counter->msr);

	if (unlikely(excess > counter->period - counter->min_period)) {
		counter->unsampled += excess <= counter->mask / 2 ? excess : 0;
		excess = 0;
	}
	sep_write_msr(counter->msr,
		      (round_down(excess, counter->period_step) - counter->period) & counter->mask);
}

static __always_inline void serve_while_stopped(struct sep_cpu *cpu, struct sep_counter *counter,
						struct pt_regs *regs, u64 now)
{
	sep_sample_interrupt(cpu, counter, regs, now);
	reload_exactly(counter);
}

/* Returns with the counters still stopped, or with the throttle holding them. */
static noinline int keep_serving_stopped(struct sep_cpu *cpu, u64 status, struct pt_regs *regs,
					 u64 now)
{
	struct sep_counter *counter;
	int served = 0;

	sep_lbr_revive(cpu);
	status |= cpu->hardware.put_off;
	cpu->hardware.put_off = 0;
	for (int rounds = 0; (status = sep_intel_own_status(status)); rounds++) {
		u64 due = status & cpu->interrupting;

		if (rounds == MOST_ROUNDS) {
			sep_throttle_begin(cpu, STUCK_GAP_NS);
			cpu->hardware.global_control = 0;
			return 1;
		}
		served += hweight64(due | (status & INTEL_STATUS_PEBS));
		/* Even a batch that is not full goes first, to keep the ring in time order. */
		if (sep_pebs_has_records(cpu))
			sep_pebs_drain(cpu, regs);
		sep_for_each_in(counter, cpu, due)
			serve_while_stopped(cpu, counter, regs, now);
		/* Last, because this lets frozen branch records run again. */
		sep_write_msr(INTEL_GLOBAL_ACK, status);
		status = sep_read_msr(INTEL_GLOBAL_STATUS);
	}
	/* Before version 4, freezing the branch records switches them off. */
	if (cpu->wanted & SEP_WANT_BRANCHES && cpu->pmu.info.version < 4)
		sep_lbr_start(cpu);
	return served;
}

static __always_inline int serve_frozen(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	u64 status = sep_read_msr(INTEL_GLOBAL_STATUS);

	if (unlikely(cpu->hardware.sequence == SEP_SEQUENCE_RECORDS ||
		     !sep_nmi_is_simple(cpu, status)))
		return keep_serving_stopped(cpu, status, regs, now);
	serve_while_stopped(cpu, cpu->on[__ffs64(status)], regs, now);
	sep_write_msr(INTEL_GLOBAL_ACK, status);
	status = sep_read_msr(INTEL_GLOBAL_STATUS);
	if (unlikely(status))
		return 1 + keep_serving_stopped(cpu, status, regs, now);
	return 1;
}

/* perf's sequence, which every core is known to tolerate. */
static __always_inline int serve_stopped(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	int served;

	if (cpu->pmu.unmask == SEP_UNMASK_EARLY)
		sep_unmask_interrupt();
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	served = serve_frozen(cpu, regs, now);
	if (cpu->pmu.unmask == SEP_UNMASK_MIDDLE)
		sep_unmask_interrupt();
	sep_write_msr(INTEL_GLOBAL_CONTROL, cpu->hardware.global_control);
	if (cpu->pmu.unmask == SEP_UNMASK_LATE)
		sep_unmask_interrupt();
	return served;
}

/*
 * Intel PT turns on perf's handler, which runs next, and which would look for its own buffer if it
 * found that PEBS had filled one. It has none.
 */
static noinline int put_off(struct sep_cpu *cpu)
{
	u64 filled = this_cpu_read(sep_nmi.state) == SEP_HELD && cpu->has_precise
			     ? sep_read_msr(INTEL_GLOBAL_STATUS) & INTEL_STATUS_PEBS
			     : 0;

	if (filled) {
		sep_write_msr(INTEL_GLOBAL_ACK, filled);
		cpu->hardware.put_off = filled;
	}
	return sep_nmi_unexplained();
}

int sep_intel_handle_nmi(unsigned int type, struct pt_regs *regs)
{
	struct sep_cpu *cpu = this_cpu_read(sep_nmi.cpu);
	u64 now;

	if (!sep_nmi_enter())
		return put_off(cpu);
	now = ktime_get_mono_fast_ns();
	if (cpu->hardware.sequence == SEP_SEQUENCE_RUNNING)
		return sep_nmi_leave(cpu, now, serve_running(cpu, regs, now), false);
	return sep_nmi_leave(cpu, now, serve_stopped(cpu, regs, now), false);
}
