/*
 * When an interrupt takes longer than the period, the kernel skips periods and says nothing. So a
 * fast timer also records switches, which show for how long each thread ran between its samples.
 */
#include "collect/perf/timer.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sort.h"
#include "base/text.h"

#define SHORTEST_TIMER (10 * MICROSECOND) /* the kernel's own floor */
#define FIRST_HOLD (40 * MILLISECOND)
/* Interrupts in a virtual machine have been seen to take 30 microseconds, and 60 with a stack. */
#define SAFE_PERIOD (100 * MICROSECOND)
/* Anything longer is the hypervisor's doing, and no part of the thread's CPU time. */
#define LONGEST_OVERRUN MILLISECOND
enum { FEWEST_SAMPLES_A_DRAW = 40, ENOUGH_SAMPLES_A_DRAW = 1000 };
enum { OWED_SLOTS = 1024, TRIAL_GAPS = 200 };

void note_highest_rate(struct recording *recording)
{
	note_add(
		recording, "rate",
		"The rate was lowered, since kernel.perf_event_max_sample_rate is %s. Totals allow for that. Raise the setting for more samples.",
		text_count(perf_highest_rate()).text);
}

void timer_heed_limit(struct timer *timer)
{
	/* The kernel counts samples between its ticks, which do not come evenly. */
	timer->shortest = MAX(1.1 * SECOND / perf_highest_rate(), SHORTEST_TIMER);
	timer->mean = MAX(timer->mean, timer->shortest);
}

/*
 * Rates come in pairs about the mean, so that counts come out right, and keep clear of the mean
 * itself, which is the round number that programs like too. A redraw wakes the collector and
 * interrupts every CPU, so each pair is held twice as long as the last: never for much of the run.
 */
static void draw(struct timer *timer)
{
	double size = g_random_double_range(0.012, 0.04);

	if (timer->deviation <= 0 && timer->hold < ENOUGH_SAMPLES_A_DRAW * timer->mean)
		timer->hold =
			2 * timer->hold ?: MAX(FIRST_HOLD, FEWEST_SAMPLES_A_DRAW * timer->mean);
	timer->deviation = timer->deviation > 0 ? -timer->deviation : size;
	timer->earlier_period = timer->period;
	timer->period = timer->mean / (1 + timer->deviation);
	if (timer->period < timer->shortest)
		timer->period = timer->shortest * (1 + size / 4);
	timer->drawn_at = clock_now();
}

void timer_redraw_if_due(struct timer *timer, struct perf_set *set)
{
	if (!timer->redrawn || clock_now() - timer->drawn_at < timer->hold - MILLISECOND)
		return;
	draw(timer);
	set->streams.items[timer->stream].attr.sample_period = timer->period;
	for_each(ring, &set->rings)
		for_each(handle, &ring->handles)
			if (handle->stream == timer->stream)
				ioctl(handle->fd, PERF_EVENT_IOC_PERIOD, &timer->period);
}

struct gaps {
	uint64_t last, lengths[TRIAL_GAPS];
	unsigned count;
};

static void take_gap(void *context, struct perf_decoded *decoded)
{
	struct gaps *gaps = context;

	if (decoded->header.type != PERF_RECORD_SAMPLE || gaps->count == TRIAL_GAPS)
		return;
	if (gaps->last)
		gaps->lengths[gaps->count++] = decoded->record.time - gaps->last;
	gaps->last = decoded->record.time;
}

/* Samples this thread for a moment. Returns the time within which nearly every sample came. */
static uint64_t try_period(struct perf_event_attr attr, uint64_t period)
{
	struct collection trial = { .plan = &(struct plan){ 0 }, .child = gettid(), .epoll = -1 };
	struct perf_set set = { .ring_size = 4 << 20, .enabled = true };
	uint64_t end = clock_now() + 2 * TRIAL_GAPS * SAFE_PERIOD;
	struct gaps gaps = { 0 };

	attr.sample_period = period;
	attr.exclude_user = false;
	array_push(&set.streams, (struct perf_stream){ .attr = attr });
	if (perf_set_open(&set, &trial))
		while (gaps.count < TRIAL_GAPS && clock_now() < end)
			perf_set_drain(&set, take_gap, &gaps);
	perf_set_close(&set);
	sort_by_first(gaps.lengths, gaps.count, sizeof(*gaps.lengths));
	return gaps.lengths[gaps.count * 95 / 100];
}

void timer_init(struct timer *timer, struct perf_event_attr *attr,
		const struct collection *collection)
{
	uint64_t safe = collection->plan->stacks ? 2 * SAFE_PERIOD : SAFE_PERIOD;

	timer->mean = timer->asked;
	timer_heed_limit(timer);
	attr->freq = false;
	timer->fast = timer->mean < safe;
	if (timer->fast && !attr->exclude_user && !attr->exclude_kernel) {
		timer->owed = g_new0(int64_t, OWED_SLOTS);
	} else if (timer->fast) {
		/* A skipped period looks like one in the other mode, so none may be skipped. */
		uint64_t gap = try_period(*attr, timer->mean);

		if (gap > 1.5 * timer->mean)
			timer->mean = MIN(1.5 * gap, safe);
	}
	draw(timer);
	attr->sample_period = timer->period;
}

void timer_free(struct timer *timer)
{
	array_free(&timer->seen_at);
	g_free(timer->owed);
}

/* The time since the CPU's last record, through which this record's thread ran; 0 if not known. */
static uint64_t advance(struct timer *timer, const struct record *record)
{
	if (record->cpu >= timer->seen_at.count)
		array_resize(&timer->seen_at, record->cpu + 1);

	uint64_t *seen_at = &timer->seen_at.items[record->cpu], ran = record->time - *seen_at;
	bool across_pause = *seen_at < timer->resumed_at && record->time >= timer->resumed_at;

	*seen_at = record->time;
	return ran > LONGEST_OVERRUN || across_pause ? 0 : ran;
}

void timer_see_switch(struct timer *timer, struct perf_event_header header,
		      const struct record *record)
{
	if (!timer->owed)
		return;

	uint64_t ran = advance(timer, record);

	/* A thread's own events see nothing of what ran before it. */
	if (record->tid &&
	    (header.misc & PERF_RECORD_MISC_SWITCH_OUT || header.type != PERF_RECORD_SWITCH))
		timer->owed[record->tid % OWED_SLOTS] += ran;
}

uint64_t timer_weigh(struct timer *timer, const struct record *sample)
{
	int64_t period = sample->time < timer->drawn_at ? timer->earlier_period : timer->period;

	if (timer->owed) {
		int64_t *owed = &timer->owed[sample->tid % OWED_SLOTS];

		/* Whole periods, since a weight is stored only when it changes. */
		*owed += advance(timer, sample) ?: (uint64_t)period;

		int64_t weight = MAX(*owed / period, 1) * period;

		*owed -= weight;
		return weight;
	}
	/* Each redraw discards the part of a period that had passed: half of one, on average. */
	if (timer->redrawn)
		period += (double)period * period / (2.0 * timer->hold);
	return period;
}

void timer_account(const struct timer *timer, struct recording *recording)
{
	if (timer->mean <= 1.2 * MAX(timer->asked, SHORTEST_TIMER))
		return;
	if (timer->mean == timer->shortest)
		note_highest_rate(recording);
	else
		note_add(
			recording, "rate",
			"The rate was lowered to %s a second, since this machine's timer cannot keep up with more. Totals allow for that.",
			text_count(SECOND / timer->mean).text);
}
