// SPDX-License-Identifier: GPL-2.0
/*
 * Choosing periods. A fixed one locks on to a periodic program, so each is drawn at random about
 * a mean, and given a frequency the mean follows the event's rate. All of this runs in an NMI.
 */
#include <linux/kernel_stat.h>
#include <linux/math64.h>
#include <linux/random.h>
#include <linux/sched.h>

#include "period.h"

/* Samples for which a draw holds, so that a recording need store few periods. */
#define FULL_HOLD 16
/* Starting short costs a few early samples; starting long could miss a whole program. */
#define FIRST_MEAN 10000
#define LEAST_MEAN 16
#define LEAST_DENSE_MEAN 4000
#define MOST_RAISE 16
#define MOST_CUT 4
/* Busy time is counted in ticks, and fewer than this say too little. */
#define LEAST_BUSY_NS (8 * TICK_NSEC)

static u64 next_random(struct sep_counter *counter)
{
	counter->random = counter->random * 6364136223846793005ULL + 1442695040888963407ULL;
	return counter->random;
}

/* Every other draw undoes the one before, so that a run's sample count is what the mean implies. */
static void draw(struct sep_counter *counter)
{
	s64 reach = counter->mean / 4, offset;
	u64 period;

	if (counter->repay)
		offset = clamp(-counter->surplus / FULL_HOLD, -reach, reach);
	else
		offset = mul_u64_u32_shr(2 * reach + 1, next_random(counter) >> 32, 32) - reach;
	counter->repay = !counter->repay;
	period = clamp(counter->mean + offset, counter->min_period, counter->max_period);
	counter->period = round_down(period, counter->period_step);
	counter->samples_left = counter->hold;
}

void sep_period_init(struct sep_counter *counter)
{
	const struct sep_assignment *assignment = &counter->assignment;

	counter->random = get_random_u64();
	counter->mean =
		clamp(assignment->period ?: FIRST_MEAN, counter->min_period, counter->max_period);
	counter->hold = assignment->frequency ? 1 : FULL_HOLD;
	counter->redraw_by = U64_MAX;
	draw(counter);
	counter->left = counter->period;
	counter->period_in_flight = counter->period;
}

static u64 busy_ns(void)
{
	const u64 *spent = kcpustat_this_cpu->cpustat;

	return spent[CPUTIME_USER] + spent[CPUTIME_NICE] + spent[CPUTIME_SYSTEM] +
	       spent[CPUTIME_IRQ] + spent[CPUTIME_SOFTIRQ];
}

void sep_period_resume(struct sep_counter *counter, u64 now)
{
	u64 pause = now - counter->unloaded_at;

	if (!counter->unloaded_at)
		counter->adapted.busy_ns = busy_ns();
	counter->drawn.time += pause;
	counter->adapted.time += pause;
	if (counter->redraw_by != U64_MAX)
		counter->redraw_by += pause;
}

/* The period that would have given a sample every @interval nanoseconds. */
static u64 fitting_period(u64 events, u64 elapsed, u64 interval)
{
	/* The floor keeps the quotient within 64 bits. */
	return mul_u64_u64_div_u64(min(events, BIT_ULL(52)), interval,
				   max(elapsed, interval >> 10));
}

/* Whether one task has had the CPU since the last call, which means that it never idled. */
static bool ran_throughout(struct sep_counter *counter)
{
	unsigned long switches = current->nvcsw + current->nivcsw;
	bool same = counter->task == current && counter->task_switches == switches;

	counter->task = current;
	counter->task_switches = switches;
	return same && !is_idle_task(current);
}

/*
 * Samples that come too fast are always a reason to lengthen the period. Slow ones may only mean
 * that the CPU idled, so shortening it takes a measure of busy time. Returns 0 if there is none.
 */
static u64 estimate_mean(struct sep_counter *counter, u64 now, u64 interval)
{
	const struct sep_mark *drawn = &counter->drawn, *adapted = &counter->adapted;
	u64 by_clock = fitting_period(counter->count - drawn->count, now - drawn->time, interval);
	u64 busy;

	if (ran_throughout(counter) || by_clock > counter->mean)
		return by_clock ?: 1;
	busy = min(busy_ns() - adapted->busy_ns, now - adapted->time);
	if (busy < LEAST_BUSY_NS)
		return 0;
	return fitting_period(counter->count - adapted->count, busy, interval) ?: 1;
}

static void adapt(struct sep_counter *counter, u64 now, u64 interval)
{
	u64 mean = counter->mean, estimate = estimate_mean(counter, now, interval);

	if (!estimate)
		return;
	if (estimate > 2 * mean || estimate < mean / 2) {
		mean = clamp(estimate, mean / MOST_CUT, mean * MOST_RAISE);
		counter->hold = max(counter->hold / 4, 1);
	} else {
		mean = (mean + estimate) / 2;
		counter->hold = min(counter->hold * 2, FULL_HOLD);
	}
	mean = max_t(u64, mean, counter->dense ? LEAST_DENSE_MEAN : LEAST_MEAN);
	counter->mean = clamp(mean, counter->min_period, counter->max_period);
	counter->adapted =
		(struct sep_mark){ .time = now, .count = counter->count, .busy_ns = busy_ns() };
	counter->surplus = 0;
	counter->repay = false;
}

void sep_period_redraw(struct sep_counter *counter, u64 now, u64 interrupt_ns)
{
	u32 frequency = counter->assignment.frequency;
	u64 samples = counter->hold - counter->samples_left;

	counter->surplus += counter->count - counter->drawn.count - samples * counter->mean;
	if (frequency) {
		u64 interval = max_t(u64, NSEC_PER_SEC / frequency, 4 * interrupt_ns);

		adapt(counter, now, interval);
		/* When the event turns rare, do not sit out the whole hold. */
		counter->redraw_by = now + 4 * FULL_HOLD * interval;
	}
	counter->drawn.time = now;
	counter->drawn.count = counter->count;
	draw(counter);
}
