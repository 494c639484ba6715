#include "collect/perf_sampler.h"

#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/deep_stacks.h"
#include "collect/perf_request.h"
#include "collect/perf_turns.h"
#include "events/constraints.h"

#define SHORTEST_TIMER (10 * MICROSECOND) /* the kernel's own floor */
#define REDRAW_INTERVAL (40 * MILLISECOND)
enum { FEWEST_SAMPLES_A_DRAW = 40 };

/* A timer's period is redrawn as it runs, so that it cannot lock on to a periodic program. */
struct timer {
	uint32_t stream;
	uint64_t mean;
	double deviation;
	uint64_t period, earlier_period, drawn_at;
	uint64_t sampled; /* nanoseconds */
};

/* A mode that the event leaves out but the hardware cannot, as with IBS. */
struct unwanted {
	uint32_t stream;
	bool kernel;
};

struct perf_sampler {
	struct source source;
	struct perf_set set;
	struct collection *collection;
	ARRAY(struct timer) timers;
	ARRAY(struct unwanted) unwanted;
	struct deep_stacks *deep_stacks;
	struct perf_turns turns;
	uint64_t throttled, lost;
};

static uint64_t redraw_interval(const struct timer *timer)
{
	return MAX(REDRAW_INTERVAL, FEWEST_SAMPLES_A_DRAW * timer->mean);
}

/*
 * Rates come in pairs about the mean, so that counts come out right, and keep clear of the mean
 * itself, which is the round number that programs like too. Threads inherit a period for good, so
 * theirs must stay close.
 */
static void draw(struct timer *timer, bool for_good)
{
	double size =
		for_good ? g_random_double_range(0.012, 0.04) : g_random_double_range(0.03, 0.15);

	timer->deviation = timer->deviation > 0 ? -timer->deviation : size;
	timer->earlier_period = timer->period;
	timer->period = MAX(timer->mean / (1 + timer->deviation), SHORTEST_TIMER);
	timer->drawn_at = clock_now();
}

static void redraw(struct perf_sampler *sampler, struct timer *timer)
{
	draw(timer, false);
	sampler->set.streams.items[timer->stream].attr.sample_period = timer->period;
	for_each(ring, &sampler->set.rings)
		for_each(handle, &ring->handles)
			if (handle->stream == timer->stream)
				ioctl(handle->fd, PERF_EVENT_IOC_PERIOD, &timer->period);
}

static uint64_t timer_weight(const struct perf_sampler *sampler, const struct timer *timer,
			     uint64_t time)
{
	uint64_t period = time < timer->drawn_at ? timer->earlier_period : timer->period;

	/* Each redraw discards the part of a period that had passed: half of one, on average. */
	if (sampler->collection->rights.per_cpu)
		period += (double)period * period / (2.0 * redraw_interval(timer));
	return period;
}

static void take(void *context, struct perf_event_header header, bool known,
		 struct perf_decoded *decoded, struct cursor body)
{
	struct perf_sampler *sampler = context;
	struct record *record = &decoded->record;

	sampler->throttled += header.type == PERF_RECORD_THROTTLE;
	if (!known || record->type != RECORD_SAMPLE)
		return;
	for_each(unwanted, &sampler->unwanted)
		if (sampler->set.streams.items[unwanted->stream].measure ==
			    record->sample.measure &&
		    unwanted->kernel == ((int64_t)record->sample.ip < 0))
			return;
	for_each(timer, &sampler->timers) {
		if (sampler->set.streams.items[timer->stream].measure == record->sample.measure) {
			record->sample.weight = timer_weight(sampler, timer, record->time);
			timer->sampled += record->sample.weight;
		}
	}
	perf_turns_scale(&sampler->turns, record);
	if (sampler->deep_stacks)
		deep_stacks_extend(sampler->deep_stacks, record);
	reducer_add(sampler->collection->reducer, record);
}

static void tally(const struct perf_sampler *sampler, struct collection *collection)
{
	for_each(ring, &sampler->set.rings)
		collection_tally(collection, ring->cpu, ring->samples + ring->lost, ring->samples,
				 ring->lost);
}

static void sampler_drain(struct source *source, struct collection *collection)
{
	struct perf_sampler *sampler = (void *)source;
	uint64_t lost = 0;

	perf_turns_update(&sampler->turns, &sampler->set);
	perf_set_drain(&sampler->set, collection, take, sampler);
	for_each(ring, &sampler->set.rings)
		lost += ring->lost;
	/* At once, so that a recording that is cut short still owns up to its losses. */
	if (lost != sampler->lost)
		tally(sampler, collection);
	sampler->lost = lost;
	if (!collection->rights.per_cpu || !sampler->set.enabled)
		return;
	for_each(timer, &sampler->timers)
		if (clock_now() - timer->drawn_at >= redraw_interval(timer) - MILLISECOND)
			redraw(sampler, timer);
}

static bool sampler_enable(struct source *source, bool on, GError **error)
{
	perf_set_enable(&((struct perf_sampler *)source)->set, on);
	return true;
}

/* A timer that is tied to threads never fires in one that ends within a period. */
static void note_unsampled_time(struct perf_sampler *sampler, const struct timer *timer)
{
	const struct collection *collection = sampler->collection;
	uint64_t used = perf_set_read(&sampler->set, timer->stream);

	if (!collection->rights.per_cpu && used > timer->sampled * 1.1 + 10 * timer->mean)
		note_add(
			collection->recording, "rights",
			"%.0f%% of the CPU time used has no samples: without root, %sprocesses shorter than one period are missed. Run under sudo.",
			100 - 100.0 * timer->sampled / used,
			collection->rights.kernel ? "" : "time in the kernel and ");
}

static void sampler_finish(struct source *source, struct collection *collection)
{
	struct perf_sampler *sampler = (void *)source;

	perf_set_read(&sampler->set, 0);
	tally(sampler, collection);
	perf_turns_account(&sampler->turns, collection->recording);
	if (sampler->timers.count)
		note_unsampled_time(sampler, sampler->timers.items);
	if (!sampler->throttled)
		return;
	fact_add(collection->recording, "throttled", sampler->throttled);
	note_add(
		collection->recording, "throttled",
		"The kernel throttled sampling %s times, so totals are short. Lower the rate, or raise kernel.perf_event_max_sample_rate.",
		text_count(sampler->throttled).text);
}

static void sampler_close(struct source *source)
{
	struct perf_sampler *sampler = (void *)source;

	perf_set_close(&sampler->set);
	deep_stacks_free(sampler->deep_stacks);
	array_free(&sampler->timers);
	array_free(&sampler->unwanted);
	array_free(&sampler->turns.scales);
	g_free(sampler);
}

static const struct source_ops sampler_ops = { sampler_enable, sampler_drain, sampler_finish,
					       sampler_close };

/* Some events give wrong data sources unless another counts beside them. */
static void add_companion(struct perf_sampler *sampler, struct perf_stream *stream, uint64_t code)
{
	struct perf_stream companion = { perf_attributes(stream->attr.type, code),
					 .cpus = stream->cpus };

	companion.attr.exclude_user = stream->attr.exclude_user;
	companion.attr.exclude_kernel = stream->attr.exclude_kernel;
	array_push(&sampler->set.streams, companion);
	stream->grouped = true;
}

/* Until the set is open, a stream's measure is 1 + the position of its event. */
static void add_stream(struct perf_sampler *sampler, const struct event *event, uint32_t position,
		       unsigned core_type)
{
	const struct collection *collection = sampler->collection;
	const struct core_type *type = &processor_here()->types[core_type];
	uint64_t companion = companion_of(type->design, event->on[core_type].code);
	struct perf_stream stream = { perf_request(collection, event, core_type), 1 + position,
				      event_scale(event, core_type),
				      .cpus = type->name && is_core_event(event) ? &type->cpus
										 : NULL };

	if (companion)
		add_companion(sampler, &stream, companion);

	if (event_is_timer(event)) {
		struct timer timer = { sampler->set.streams.count,
				       event->period ?: SECOND / collection->plan->frequency };

		draw(&timer, !collection->rights.per_cpu);
		stream.attr.freq = false;
		stream.attr.sample_period = timer.period;
		array_push(&sampler->timers, timer);
		if (collection->rights.per_cpu)
			sampler->source.interval =
				MIN(sampler->source.interval ?: SECOND, redraw_interval(&timer));
	}
	if (event->user != event->kernel && !stream.attr.exclude_user &&
	    !stream.attr.exclude_kernel)
		array_push(&sampler->unwanted,
			   (struct unwanted){ sampler->set.streams.count, event->user });
	array_push(&sampler->set.streams, stream);
}

static void add_streams(struct perf_sampler *sampler, const event_list *events)
{
	bool hardware = false;

	for_each(event, events) {
		unsigned types = is_core_event(event) ? processor_here()->type_count : 1;

		for (unsigned type = 0; type < types; type++)
			if (!event_is_lacking(event, type))
				add_stream(sampler, event, event - events->items, type);
		hardware |= event_is_hardware(event);
	}
	if (hardware)
		perf_turns_prepare(&sampler->turns, &sampler->set, sampler->collection);
}

/* A companion fails in the name of the event after it. */
static const struct event *failed_event(const struct perf_set *set, const event_list *events)
{
	for (uint32_t i = set->failed_stream; i < set->streams.count; i++)
		if (set->streams.items[i].measure)
			return &events->items[set->streams.items[i].measure - 1];
	return events->items;
}

static struct source *open_events(struct collection *collection, const event_list *events,
				  GError **error)
{
	struct perf_sampler *sampler = g_new(struct perf_sampler, 1);

	*sampler =
		(struct perf_sampler){ { &sampler_ops },
				       .collection = collection,
				       .set.ring_size = perf_request_ring_size(collection->plan) };
	/* Only for a thread's own events does the kernel keep branch records while it is off a CPU.
	 */
	sampler->set.per_thread =
		collection->plan->stacks == STACKS_LBR && !collection->system_wide;
	add_streams(sampler, events);
	if (!perf_set_open(&sampler->set, collection)) {
		perf_request_explain(failed_event(&sampler->set, events), error);
		sampler_close(&sampler->source);
		return NULL;
	}
	for_each(stream, &sampler->set.streams)
		if (stream->measure)
			stream->measure =
				collection_measure(collection, &events->items[stream->measure - 1]);
	if (collection->plan->stacks == STACKS_AUTO || collection->plan->stacks == STACKS_DWARF)
		sampler->deep_stacks = deep_stacks_new();
	if (sampler->deep_stacks)
		deep_stacks_attach(sampler->deep_stacks, &sampler->set);
	fact_set_text(collection->recording, "source",
		      sampler->timers.count == events->count ? "timer" : "perf");
	if (!collection->rights.kernel)
		note_add(collection->recording, "rights",
			 "Only user code was sampled. Run under sudo to see the kernel too.");
	return &sampler->source;
}

struct source *perf_sampler_open(struct collection *collection, GError **error)
{
	return open_events(collection, &collection->plan->events, error);
}

struct source *timer_sampler_open(struct collection *collection, GError **error)
{
	event_list events = { 0 };
	struct source *source = NULL;

	if (!collection->plan->default_events)
		return perf_sampler_open(collection, error);
	if (event_list_parse(&events, "cpu-clock", error))
		source = open_events(collection, &events, error);
	event_list_free(&events);
	return source;
}
