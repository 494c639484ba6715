// SPDX-License-Identifier: GPL-2.0
/* Serving Intel's overflow interrupt. */
#include "nmi.h"
#include "pmu/intel.h"
#include "pmu/lbr.h"
#include "pmu/pebs.h"
#include "sample_quick.h"

/* Counters that still overflow after this many rounds are counting the handler itself. */
#define MOST_ROUNDS 16
#define STUCK_GAP_NS (10 * NSEC_PER_MSEC)

/*
 * The short sequence, for the big cores from Haswell on: counters keep running, and the few events
 * between an overflow and its reload, which are mostly the interrupt's own, go uncounted.
 */
static __always_inline int serve_running(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	u64 status = sep_read_msr(INTEL_GLOBAL_STATUS);
	int served = 0, rounds = 0;

	for (;;) {
		u64 due = status & cpu->interrupting;

		sep_write_msr(INTEL_GLOBAL_ACK, status);
		for (; due; due &= due - 1, served++) {
			struct sep_counter *counter = cpu->on[__ffs64(due)];

			sep_sample_interrupt(cpu, counter, regs, now);
			sep_cpu_next_period(cpu, counter, now);
			sep_write_msr(counter->msr, -counter->period & counter->mask);
		}
		sep_unmask_interrupt();
		/* An overflow while the interrupt was masked raised none, and never will. */
		status = sep_read_msr(INTEL_GLOBAL_STATUS);
		if (likely(!(status & cpu->interrupting)))
			return served;
		if (++rounds == MOST_ROUNDS) {
			sep_throttle_begin(cpu, STUCK_GAP_NS);
			return served;
		}
	}
}

static int serve_status(struct sep_cpu *cpu, u64 status, struct pt_regs *regs, u64 now)
{
	u64 due = status & cpu->interrupting;
	struct sep_counter *counter;
	int served = !!(status & INTEL_STATUS_PEBS);

	/* Even a batch that is not full goes first, to keep the ring in time order. */
	if (sep_pebs_has_records(cpu))
		sep_pebs_drain(cpu, regs);
	sep_for_each_in(counter, cpu, due) {
		sep_sample_interrupt(cpu, counter, regs, now);
		sep_cpu_next_period(cpu, counter, now);
		sep_counter_reload(counter, sep_read_msr(counter->msr));
		served++;
	}
	/* Last, because this lets frozen branch records run again. */
	sep_write_msr(INTEL_GLOBAL_ACK, status);
	return served;
}

/* perf's sequence, which every core is known to tolerate. */
static noinline int serve_stopped(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	enum sep_unmask unmask = cpu->pmu.unmask;
	int served = 0;

	if (unmask == SEP_UNMASK_EARLY)
		sep_unmask_interrupt();
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	for (int rounds = 0;; rounds++) {
		u64 status = sep_read_msr(INTEL_GLOBAL_STATUS);

		if (!status)
			break;
		if (rounds == MOST_ROUNDS) {
			sep_throttle_begin(cpu, STUCK_GAP_NS);
			return 1;
		}
		served += serve_status(cpu, status, regs, now);
	}
	if (unmask == SEP_UNMASK_MIDDLE)
		sep_unmask_interrupt();
	/* Before version 4, freezing the branch records switches them off. */
	if (cpu->wanted & SEP_WANT_BRANCHES && cpu->pmu.info.version < 4)
		sep_lbr_start(cpu);
	sep_write_msr(INTEL_GLOBAL_CONTROL, cpu->hardware.global_control);
	if (unmask == SEP_UNMASK_LATE)
		sep_unmask_interrupt();
	return served;
}

int sep_intel_handle_nmi(unsigned int type, struct pt_regs *regs)
{
	struct sep_cpu *cpu = sep_nmi_enter();
	u64 now;

	if (unlikely(!cpu))
		return sep_nmi_unexplained();
	now = ktime_get_mono_fast_ns();
	if (likely(cpu->hardware.short_handler))
		return sep_nmi_leave(cpu, now, serve_running(cpu, regs, now));
	return sep_nmi_leave(cpu, now, serve_stopped(cpu, regs, now));
}
