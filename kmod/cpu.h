/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One CPU's share of a collection, and its handover to and from the NMI handler.
 *
 * Only that CPU touches it, with interrupts off, so the one race is with its own NMI handler, and
 * sep_nmi.state settles that. Once an IPI has set the state to anything but SEP_RUNNING, no handler
 * is in progress there and no later one looks further, so everything else can be freed.
 */
#ifndef SEP_CPU_H
#define SEP_CPU_H

#include <linux/hrtimer.h>
#include <linux/percpu.h>

#include "period.h"
#include "pmu/pmu.h"
#include "ring.h"

enum sep_state {
	SEP_IDLE, /* counters are stopped */
	SEP_RUNNING, /* the NMI handler owns the PMU and the ring */
	SEP_HELD, /* other code does, for a moment */
};

/* What the NMI handler may read at any time, with or without a collection. */
struct sep_nmi {
	enum sep_state state;
	bool missed; /* an NMI came while the state was SEP_HELD */
	u32 served; /* counts interrupts, but only where they are seldom late */
	/* The time, and that count, from which a late NMI is expected. */
	u64 late_since;
	u32 late_served;
	struct sep_cpu *cpu;
};

DECLARE_PER_CPU(struct sep_nmi, sep_nmi);

/* What a sample of user code consists of, where that is one of the usual things. */
enum sep_shape { SEP_SHAPE_OTHER, SEP_SHAPE_FLAT, SEP_SHAPE_FRAMES };

struct sep_throttle {
	int until_review;
	u64 reviewed_at;
	u64 last_cost;
	u64 cost; /* of one interrupt, in nanoseconds */
	u64 debt;
	u64 since; /* 0 unless the counters are stopped */
	u64 until;
	u64 total_ns;
};

struct sep_saved_msr {
	u32 msr;
	u64 value;
	u64 bits; /* the ones that are ours */
};

/* How Intel's overflows are served; see pmu/intel_nmi.c. */
enum sep_sequence { SEP_SEQUENCE_RUNNING, SEP_SEQUENCE_STOPPED, SEP_SEQUENCE_RECORDS };

/* What a collection has done to one CPU's PMU. */
struct sep_hardware {
	enum sep_sequence sequence;
	bool frozen;
	bool in_guest; /* the PEBS counters are stopped for the sake of the current task's guest */
	u8 mask_checks_left;
	/* After those checks, the only counter that interrupts; or NULL. */
	struct sep_counter *lone;
	u64 global_control; /* while counting */
	u64 fixed_control;
	u64 put_off; /* status that was acknowledged while the CPU was held, and is yet to be served
		      */
	struct sep_pebs *pebs;
	u32 saved_interrupt;
	unsigned int saved_count;
	/* Two for each general counter, one for each fixed one, and the shared registers. */
	struct sep_saved_msr saved[2 * 32 + 16 + 24];
};

struct sep_cpu {
	struct sep_ring ring;
	u64 taken;
	u32 wanted;
	enum sep_shape shape;
	struct pid_namespace *pid_namespace; /* NULL for the initial one */
	u64 interrupting; /* loaded counters that raise an interrupt when they overflow */
	struct sep_throttle throttle;
	struct sep_counter *on[64]; /* by counter number, for those loaded */
	u64 loaded;
	u64 precise; /* loaded counters that use PEBS */

	const struct sep_config *config;
	struct sep_pmu pmu;
	struct sep_hardware hardware;
	bool attached; /* it holds the PMU */
	bool enabled; /* it should count */
	bool counts_kernel;
	bool has_precise;
	const char *refusal; /* why it could not attach, with error */
	int error;

	u8 group; /* of those that are multiplexed, the one that has the counters */
	u8 last_group;
	u64 interval_ends; /* when the next group is due */
	const struct sep_counter *pacer; /* or NULL */
	u64 pace;
	u64 updated_at;
	u64 enabled_ns;
	u64 lost;
	u64 filtered;
	u64 trouble;
	struct hrtimer timer;
	u64 timer_due;
	struct timer_list gentle_timer; /* runs only at a tick that would have come anyway */
	u64 idle_since;
	unsigned long idle_switches;
	struct irq_work throttle_work;
	/* Still the current task for a moment, while the branch records are already the next's. */
	const struct task_struct *leaving;
	struct pt_regs user_regs; /* scratch for sep_user_regs() */

	unsigned int counter_count;
	struct sep_counter counters[];
};

#define sep_for_each_counter(counter, cpu) \
	for (counter = (cpu)->counters; counter < (cpu)->counters + (cpu)->counter_count; counter++)

/* Visits the counters whose numbers are in @set, which it consumes. */
#define sep_for_each_in(counter, cpu, set) \
	for (; (set) && (counter = (cpu)->on[__ffs64(set)]); (set) &= (set)-1)

/* These two run with interrupts off. */
/* Takes this CPU's PMU and ring from the NMI handler. False if the counters are stopped anyway. */
bool sep_cpu_hold(void);
/* Hands them to the NMI handler, and repeats an NMI that came meanwhile. */
void sep_cpu_release(void);

/*
 * An NMI can arrive after its overflow was served by an earlier one, or its counter was stopped.
 * The kernel takes an NMI that nobody claims for a hardware fault, so we then claim any for this
 * long. On Intel that ends once this many more have been served, as NMIs do not overtake each
 * other.
 */
#define SEP_LATE_NMI_MS 100
#define SEP_LATE_NMI_SERVED 2

void sep_nmi_expect_late(void);

/* The NMI handler's result when it has found nothing to serve. */
int sep_nmi_unexplained(void);

/* Tells the reader of some SEP_TROUBLE_*. From another CPU only once @cpu is detached. */
void sep_cpu_report_trouble(struct sep_cpu *cpu, u64 trouble);

/* Counts an overflow and moves on to the next period. */
static __always_inline void sep_cpu_next_period(struct sep_cpu *cpu, struct sep_counter *counter,
						u64 now)
{
	sep_period_elapsed(counter, counter->period);
	if (sep_period_is_stale(counter, now))
		sep_period_redraw(counter, now, cpu->throttle.cost);
}

#endif
