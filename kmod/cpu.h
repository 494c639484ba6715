/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One CPU's share of a collection.
 *
 * Only that CPU touches it, with interrupts off, so the one race is with its own NMI handler, and
 * sep_nmi.state settles that. Once an IPI has set the state to anything but SEP_RUNNING, no handler
 * is in progress there and no later one looks further, so everything else can be freed.
 */
#ifndef SEP_CPU_H
#define SEP_CPU_H

#include <linux/hrtimer.h>
#include <linux/percpu.h>

#include "counter.h"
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
	u64 last_active;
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

	u8 group;
	u8 last_group;
	u64 turn_ends;
	const struct sep_counter *pacer; /* or NULL */
	u64 pace;
	u64 updated_at;
	u64 enabled_ns;
	u64 lost;
	u64 filtered;
	u64 trouble;
	struct hrtimer timer;
	u64 timer_due;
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

struct sep_collection;

struct sep_cpu *sep_cpu_create(struct sep_collection *collection, unsigned int number);
void sep_cpu_destroy(struct sep_cpu *cpu);

/* These run on the CPU itself, with interrupts off. */
void sep_cpu_attach(struct sep_cpu *cpu);
void sep_cpu_detach(struct sep_cpu *cpu);
/* Starts or stops counting, and publishes the totals. */
void sep_cpu_enable(struct sep_cpu *cpu, bool enabled);
void sep_cpu_report_trouble(struct sep_cpu *cpu, u64 trouble);
/* Takes the PMU from the NMI handler, unless the counters are stopped anyway. */
bool sep_cpu_hold(void);
void sep_cpu_release(void);

/* Counts an overflow and moves on to the next period. */
static __always_inline void sep_cpu_next_period(struct sep_cpu *cpu, struct sep_counter *counter,
						u64 now)
{
	sep_period_elapsed(counter, counter->period);
	if (sep_period_is_stale(counter, now))
		sep_period_redraw(counter, now, cpu->throttle.cost);
}

#endif
