// SPDX-License-Identifier: GPL-2.0
/*
 * The decision is made in the NMI handler, because a short enough period starves every timer.
 *
 * Each interrupt is charged some multiple of the time that the handler takes, and the passing of
 * time pays the charges off. When the debt grows too large, counters stop until it is paid.
 */
#include <linux/ktime.h>

#include "throttle.h"

#define REVIEW_EVERY 16
#define MOST_DEBT_NS (10 * NSEC_PER_MSEC)
/* However cheap they are, no more than 250,000 interrupts a second. */
#define LEAST_CHARGE_NS 4000
/* The kernel's entry and exit cannot be timed from here, and cost about as much as the handler. */
#define CHARGE_FACTOR 2
/* With a period this short they may be all that runs, so the estimate errs on the safe side. */
#define SHORT_PERIOD 2000
#define SHORT_CHARGE_FACTOR 10
/* So few cycles or instructions are less than any interrupt takes, whatever the clock says. */
#define HOPELESS_PERIOD 1000
#define HOPELESS_CHARGE_NS (2 * NSEC_PER_MSEC)
/* The last resort, should the charges be too low: our timer is this much overdue. */
#define STARVED_NS NSEC_PER_SEC
/* Interrupts that are further apart than this starve nothing. */
#define FLOOD_NS (200 * NSEC_PER_USEC)

void sep_throttle_begin(struct sep_cpu *cpu, u64 gap_ns)
{
	lockdep_assert_once(in_nmi());
	if (cpu->throttle.since)
		return;
	sep_pmu_ops->freeze(cpu);
	sep_nmi_expect_late();
	this_cpu_write(sep_nmi.state, SEP_IDLE);
	cpu->throttle.since = ktime_get_mono_fast_ns();
	cpu->throttle.until = cpu->throttle.since + gap_ns;
	irq_work_queue(&cpu->throttle_work);
}

void sep_throttle_end(struct sep_cpu *cpu, u64 now)
{
	struct sep_throttle *throttle = &cpu->throttle;
	struct sep_gap *gap;

	WARN_ON_ONCE(this_cpu_read(sep_nmi.state) == SEP_RUNNING);
	gap = sep_ring_reserve(&cpu->ring);
	if (gap) {
		*gap = (struct sep_gap){
			.header = { .size = sizeof(*gap), .type = SEP_RECORD_GAP },
			.start = throttle->since,
			.end = now,
		};
		sep_ring_commit(&cpu->ring, sizeof(*gap));
	}
	throttle->total_ns += now - throttle->since;
	throttle->since = 0;
	throttle->debt = 0;
	throttle->reviewed_at = now;
}

static u64 charge_per_interrupt(const struct sep_cpu *cpu)
{
	u64 sampling = cpu->interrupting | cpu->precise, factor = CHARGE_FACTOR;
	u64 least = LEAST_CHARGE_NS;
	const struct sep_counter *counter;

	sep_for_each_in(counter, cpu, sampling) {
		if (counter->mean < SHORT_PERIOD)
			factor = SHORT_CHARGE_FACTOR;
		if (counter->mean < HOPELESS_PERIOD && counter->dense)
			least = HOPELESS_CHARGE_NS;
	}
	return max(cpu->throttle.cost * factor, least);
}

/* A timer that is far off cannot be overdue, so a flood of interrupts brings it forward. */
static void test_for_starving(struct sep_cpu *cpu, u64 now)
{
	if (now - cpu->throttle.reviewed_at > REVIEW_EVERY * FLOOD_NS ||
	    now < cpu->updated_at + STARVED_NS || cpu->timer_due <= now)
		return;
	cpu->timer_due = now;
	irq_work_queue(&cpu->throttle_work);
}

void sep_throttle_review(struct sep_cpu *cpu, u64 entered)
{
	struct sep_throttle *throttle = &cpu->throttle;
	u64 now = ktime_get_mono_fast_ns();
	u64 cost = now > entered ? now - entered : 0, owed;

	lockdep_assert_once(in_nmi());
	/* The lesser of two, since a hypervisor or firmware may have taken the CPU during one. */
	throttle->cost = min(cost, throttle->last_cost);
	throttle->last_cost = cost;
	owed = throttle->debt + REVIEW_EVERY * charge_per_interrupt(cpu);
	throttle->debt = owed - min(owed, now - throttle->reviewed_at);
	test_for_starving(cpu, now);
	throttle->reviewed_at = now;
	throttle->until_review = REVIEW_EVERY - 1;

	if (now > cpu->timer_due + STARVED_NS)
		sep_throttle_begin(cpu, STARVED_NS);
	else if (throttle->debt > MOST_DEBT_NS)
		sep_throttle_begin(cpu, min_t(u64, throttle->debt, STARVED_NS));
}
