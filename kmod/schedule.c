// SPDX-License-Identifier: GPL-2.0
#include <linux/hash.h>
#include <linux/tick.h>

#include "compat.h"
#include "pmu/lbr.h"
#include "schedule.h"
#include "throttle.h"

/* Reloading this often repairs a counter that has stalled. */
#define REFRESH_JIFFIES HZ
#define MOST_EVENTS_PER_NS 64
#define SHORTEST_INTERVAL_NS NSEC_PER_MSEC
#define MOST_ROUNDS_MISSED 8
/* No interrupt takes this many cycles to arrive, nor this many more of rarer events. */
#define FAR_OVERRUN 50000
#define FAR_OVERRUN_RARE 1000
#define INTERVALS_SO_FAR 256 /* a multiplexing interval is this part of the time so far */

static void load(struct sep_cpu *cpu, u64 now)
{
	struct sep_counter *counter;

	WARN_ON_ONCE(cpu->loaded);
	sep_for_each_counter(counter, cpu) {
		const struct sep_assignment *assignment = &counter->assignment;
		u64 bit = BIT_ULL(assignment->counter);

		if (assignment->group != SEP_GROUP_ALWAYS && assignment->group != cpu->group)
			continue;
		cpu->on[assignment->counter] = counter;
		cpu->loaded |= bit;
		if (assignment->flags & SEP_EVENT_PRECISE)
			cpu->precise |= bit;
		else if (sep_assignment_samples(assignment))
			cpu->interrupting |= bit;
		sep_period_resume(counter, now);
	}
	this_cpu_write(sep_nmi.missed, false);
	this_cpu_write(sep_nmi.state, SEP_HELD);
	barrier();
	sep_pmu_ops->load(cpu);
	sep_cpu_release();
}

/* Of a counter that is not loaded. */
static u64 total_of(const struct sep_counter *counter)
{
	u64 period = counter->assignment.flags & SEP_EVENT_PRECISE ? counter->period_in_flight
								   : counter->period;

	return counter->count + counter->unsampled + period - min(counter->left, period);
}

/* Its interrupt was lost, or another handler took it, or PEBS cannot sample its event. */
static bool went_unserved(const struct sep_counter *counter)
{
	return counter->overrun > FAR_OVERRUN ||
	       (!counter->dense && counter->overrun > counter->period + FAR_OVERRUN_RARE);
}

/* Returns the time at which the counters stopped, or would have but for the throttle. */
static u64 unload(struct sep_cpu *cpu)
{
	struct sep_counter *counter;
	u64 now, stopped, earlier_pace = cpu->pace;

	lockdep_assert_irqs_disabled();
	WARN_ON_ONCE(cpu != this_cpu_read(sep_nmi.cpu));
	if (!cpu->loaded)
		return ktime_get_mono_fast_ns();
	sep_cpu_hold();
	sep_pmu_ops->freeze(cpu);
	now = ktime_get_mono_fast_ns();
	stopped = cpu->throttle.since ?: now;
	sep_pmu_ops->unload(cpu);
	if (cpu->pacer)
		cpu->pace = max(total_of(cpu->pacer), earlier_pace);
	sep_for_each_in(counter, cpu, cpu->loaded) {
		counter->running_ns += stopped - cpu->updated_at;
		counter->pace += cpu->pace - earlier_pace;
		counter->unloaded_at = stopped;
		if (counter->overrun)
			sep_nmi_expect_late();
		if (!cpu->throttle.since && went_unserved(counter))
			sep_cpu_report_trouble(cpu, SEP_TROUBLE_UNSERVED);
		counter->overrun = 0;
	}
	cpu->interrupting = 0;
	cpu->precise = 0;
	barrier();
	this_cpu_write(sep_nmi.state, SEP_IDLE);
	return now;
}

/*
 * The group that has seen least of the CPU's work. Equal times would not do: the CPU may idle, a
 * hypervisor may take it away, and one group's interrupts may slow it more than another's.
 * But none waits for long, or one that caught a burst of work would miss all the lull after it.
 */
static u8 next_group(const struct sep_cpu *cpu, u64 now)
{
	u64 patience =
		MOST_ROUNDS_MISSED * NSEC_PER_USEC * cpu->last_group * cpu->config->multiplex_us;
	const struct sep_counter *counter, *least_run = NULL, *oldest = NULL;

	sep_for_each_counter(counter, cpu) {
		if (counter->assignment.group == SEP_GROUP_ALWAYS)
			continue;
		if (!least_run || sep_extent(counter->running_ns, counter->pace) <
					  sep_extent(least_run->running_ns, least_run->pace))
			least_run = counter;
		if (!oldest || counter->unloaded_at < oldest->unloaded_at)
			oldest = counter;
	}
	return (now - oldest->unloaded_at > patience ? oldest : least_run)->assignment.group;
}

/*
 * A short run needs short intervals to be fair to each group, and a long one can spare the
 * interrupts. They also vary at random, so that a periodic program cannot always meet the same
 * group.
 */
static void rotate(struct sep_cpu *cpu, u64 now)
{
	u64 interval = clamp_t(u64, cpu->enabled_ns / INTERVALS_SO_FAR, SHORTEST_INTERVAL_NS,
			       cpu->config->multiplex_us * NSEC_PER_USEC);

	cpu->group = next_group(cpu, now);
	cpu->interval_ends =
		now + interval - interval / 4 + (interval / 2 * hash_64(now, 16) >> 16);
}

/* For how long no task has run here. */
static u64 idle_time(struct sep_cpu *cpu, u64 now)
{
	if (!is_idle_task(current) || cpu->idle_switches != current->nivcsw)
		cpu->idle_since = now;
	cpu->idle_switches = is_idle_task(current) ? current->nivcsw : ULONG_MAX;
	return now - cpu->idle_since;
}

/*
 * Leaves an idle or tickless CPU in peace, but for reading its counters before they wrap. When
 * multiplexing, it looks ever more seldom at an idle one, and at the first tick once that works.
 */
static u64 next_update(struct sep_cpu *cpu, u64 now)
{
	u64 before_wrap = cpu->pmu.general_mask / MOST_EVENTS_PER_NS, idle;

	if (cpu->throttle.since)
		return cpu->throttle.until;
	if (cpu->last_group <= 1) {
		mod_timer(&cpu->gentle_timer, jiffies + REFRESH_JIFFIES);
		return now + before_wrap;
	}
	idle = idle_time(cpu, now);
	if (tick_nohz_full_enabled() ||
	    idle < NSEC_PER_USEC * cpu->last_group * cpu->config->multiplex_us)
		return cpu->interval_ends;
	mod_timer(&cpu->gentle_timer, jiffies);
	return now + min(idle, before_wrap);
}

/* Stops the counters, settles the accounts, and starts whichever should count from now on. */
static void update(struct sep_cpu *cpu, bool enabled)
{
	u64 now = unload(cpu);

	/* Calls and returns have gone unrecorded. */
	if (cpu->wanted & SEP_WANT_LBR && (!cpu->enabled || cpu->throttle.since))
		sep_lbr_write(&cpu->pmu, NULL, 0);
	if (cpu->enabled)
		cpu->enabled_ns += now - cpu->updated_at;
	cpu->enabled = enabled;
	cpu->updated_at = now;
	if (cpu->throttle.since && (now >= cpu->throttle.until || !enabled))
		sep_throttle_end(cpu, now);
	if (!enabled) {
		hrtimer_try_to_cancel(&cpu->timer);
		timer_delete(&cpu->gentle_timer);
		return;
	}
	if (cpu->last_group && now >= cpu->interval_ends)
		rotate(cpu, now);
	cpu->timer_due = next_update(cpu, now);
	hrtimer_start(&cpu->timer, cpu->timer_due, HRTIMER_MODE_ABS_PINNED_HARD);
}

/* Apart from update(), so that totals can be published while they stand still. */
static void restart(struct sep_cpu *cpu)
{
	if (cpu->enabled && !cpu->throttle.since)
		load(cpu, cpu->updated_at);
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	struct sep_cpu *cpu = container_of(timer, struct sep_cpu, timer);

	if (cpu->enabled) {
		update(cpu, true);
		restart(cpu);
	}
	return HRTIMER_NORESTART;
}

static void on_gentle_timer(struct timer_list *timer)
{
	unsigned long flags;

	local_irq_save(flags);
	on_timer(&container_of(timer, struct sep_cpu, gentle_timer)->timer);
	local_irq_restore(flags);
}

/* The NMI handler cannot start the timer that ends a gap. */
static void on_throttle(struct irq_work *work)
{
	on_timer(&container_of(work, struct sep_cpu, throttle_work)->timer);
}

static void publish(struct sep_cpu *cpu)
{
	struct sep_ring_control *control = cpu->ring.control;
	struct sep_counter *counter;

	control->taken = cpu->taken;
	control->filtered = cpu->filtered;
	control->enabled_ns = cpu->enabled_ns;
	control->throttled_ns = cpu->throttle.total_ns;
	control->pace = cpu->pace;
	sep_for_each_counter(counter, cpu) {
		struct sep_event_total *total = &control->events[counter->assignment.event];

		total->count = total_of(counter);
		total->running_ns = counter->running_ns;
		total->pace = counter->pace;
	}
}

void sep_schedule_update(struct sep_cpu *cpu, bool enabled)
{
	if (!cpu->attached)
		return;
	update(cpu, enabled);
	publish(cpu);
	restart(cpu);
}

void sep_schedule_init(struct sep_cpu *cpu)
{
	hrtimer_setup(&cpu->timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_PINNED_HARD);
	timer_setup(&cpu->gentle_timer, on_gentle_timer, TIMER_DEFERRABLE | TIMER_PINNED);
	cpu->throttle_work = IRQ_WORK_INIT_HARD(on_throttle);
}

void sep_schedule_cancel(struct sep_cpu *cpu)
{
	irq_work_sync(&cpu->throttle_work);
	hrtimer_cancel(&cpu->timer);
	timer_delete_sync(&cpu->gentle_timer);
}
