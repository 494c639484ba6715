/* Sampling without the driver. */
#include "base/clock.h"
#include "base/text.h"
#include "collect/perf/deep_stacks.h"
#include "collect/perf/request.h"
#include "collect/perf/set.h"
#include "collect/perf/timer.h"
#include "collect/totals/totals.h"
#include "events/constraints.h"
#include "system/cgroup.h"

/* A multiplexed event's samples are scaled by time enabled / time running. */
struct multiplexing {
	/* 1 + the stream that tells how long threads ran on each CPU; 0 if events are per CPU. */
	uint32_t reference;
	uint64_t began, read_at;
	uint32_t event_types;
	ARRAY(double) scales; /* CPUs by event types */
	double least_share;
	bool starved; /* some event never had a counter */
};

static void multiplexing_scale(const struct multiplexing *state, struct record *record)
{
	size_t at = (size_t)record->cpu * state->event_types + record->sample.event_type;

	if (at < state->scales.count && state->scales.items[at])
		record->sample.weight = (double)record->sample.weight * state->scales.items[at];
}

/* Events are switched on one after another, so their times differ a little in any case. */
#define NEARLY_ALL 0.98

/* Call before opening a set that has hardware events. It may add a stream. */
static void multiplexing_prepare(struct multiplexing *state, struct perf_set *set,
				 const struct collection *collection)
{
	struct perf_stream reference = { .attr = perf_attributes(PERF_TYPE_SOFTWARE,
								 PERF_COUNT_SW_DUMMY) };

	state->began = clock_now();
	state->least_share = 1;
	if (collection->rights.per_cpu && !set->per_thread)
		return;
	/* A thread's event on one CPU counts as enabled while the thread runs on any. */
	reference.attr.exclude_kernel = true;
	array_push(&set->streams, reference);
	state->reference = set->streams.count;
}

static struct perf_handle times_of(const struct perf_ring *ring, uint32_t stream)
{
	struct perf_handle sum = { 0 };

	for_each(handle, &ring->handles) {
		sum.enabled += handle->stream == stream ? handle->enabled : 0;
		sum.running += handle->stream == stream ? handle->running : 0;
	}
	return sum;
}

static void update_stream(struct multiplexing *state, const struct perf_ring *ring, uint32_t stream,
			  uint32_t event_type)
{
	struct perf_handle times = times_of(ring, stream);
	size_t at = (size_t)ring->cpu * state->event_types + event_type;

	if (!event_type || !times.enabled)
		return;
	if (state->reference)
		times.enabled = MIN(times.enabled, times_of(ring, state->reference - 1).running);
	if (at >= state->scales.count)
		array_resize(&state->scales, at + 1);
	state->scales.items[at] = 0;
	if (times.running >= NEARLY_ALL * times.enabled)
		return;
	if (times.running) {
		state->scales.items[at] = (double)times.enabled / times.running;
		state->least_share = MIN(state->least_share, 1 / state->scales.items[at]);
	} else {
		state->starved |= times.enabled > 10 * MILLISECOND;
	}
}

/* Call before each drain. */
static void multiplexing_update(struct multiplexing *state, struct perf_set *set)
{
	uint64_t now = clock_now();

	/* Reading interrupts each CPU, and the shares soon settle. */
	if (!state->began ||
	    (set->enabled && now - state->read_at < MIN((now - state->began) / 4, 10 * SECOND)))
		return;
	state->read_at = now;
	state->least_share = 1;
	state->starved = false;
	perf_set_read(set, 0);
	for_each(stream, &set->streams)
		state->event_types = MAX(state->event_types, stream->event_type + 1);
	for_each(ring, &set->rings)
		for_each(stream, &set->streams)
			update_stream(state, ring, stream - set->streams.items, stream->event_type);
}

static void multiplexing_account(const struct multiplexing *state, struct collection *collection)
{
	bool scaled = state->began && state->least_share < 1;

	collection->multiplexed = scaled || state->starved;
	if (scaled)
		note_multiplexing(collection->recording, state->least_share);
	if (state->starved)
		note_add(
			collection->recording, "multiplexed",
			"Some events never had a counter, so their totals are short. Give fewer, run for longer, or stop other profilers.");
}

/* What the samples of one event type add up to, whoever they fell in. */
struct sum {
	uint64_t weight, heaviest;
};

struct perf_sampler {
	struct source source;
	struct perf_set set;
	struct collection *collection;
	ARRAY(struct timer) timers;
	ARRAY(struct sum) sums; /* by event type */
	struct deep_stacks *deep_stacks;
	struct multiplexing multiplexing;
	uint64_t throttled, lost;
	bool slowed; /* an event asked for more than the kernel's highest rate */
};

static void take(void *context, struct perf_decoded *decoded)
{
	struct perf_sampler *sampler = context;
	struct record *record = &decoded->record;

	sampler->throttled += decoded->header.type == PERF_RECORD_THROTTLE;
	if (perf_is_switch(decoded->header)) {
		for_each(timer, &sampler->timers)
			timer_see_switch(timer, decoded->header, record);
		return;
	}
	if (!decoded->known || record->type != RECORD_SAMPLE)
		return;

	const struct perf_stream *stream = &sampler->set.streams.items[sampler->set.current_stream];
	struct sum *sum = &sampler->sums.items[record->sample.event_type];

	sum->weight += record->sample.weight;
	sum->heaviest = MAX(sum->heaviest, record->sample.weight);
	if (is_kernel_address(record->sample.ip) ? stream->drops_kernel : stream->drops_user)
		return;
	for_each(timer, &sampler->timers)
		if (timer->stream == sampler->set.current_stream)
			record->sample.weight = timer_weigh(timer, record);
	multiplexing_scale(&sampler->multiplexing, record);
	deep_stacks_extend(sampler->deep_stacks, record);
	if (decoded->cgroup && !cgroup_holds_id(sampler->collection->cgroup, decoded->cgroup))
		return;
	if (decoded->cgroup && !sampler->collection->plan->user)
		record->sample.flags |= SAMPLE_CHOSEN;
	reducer_add(sampler->collection->reducer, record);
}

static void tally(struct perf_sampler *sampler, struct collection *collection)
{
	sampler->lost = perf_set_lost(&sampler->set);
	for_each(ring, &sampler->set.rings)
		collection_tally(collection, ring->cpu, ring->samples + ring->lost, ring->samples,
				 ring->lost);
}

static void wake_for_redraws(struct perf_sampler *sampler)
{
	sampler->source.interval = UINT64_MAX;
	for_each(timer, &sampler->timers)
		if (timer->redrawn)
			sampler->source.interval = MIN(sampler->source.interval, timer->hold);
}

static void sampler_drain(struct source *source, struct collection *collection)
{
	struct perf_sampler *sampler = (void *)source;
	uint64_t throttled = sampler->throttled;

	multiplexing_update(&sampler->multiplexing, &sampler->set);
	perf_set_drain(&sampler->set, take, sampler);
	deep_stacks_follow_cpus(sampler->deep_stacks);
	/* At once, so that a recording that is cut short still owns up to its losses. */
	if (perf_set_lost(&sampler->set) != sampler->lost)
		tally(sampler, collection);
	for_each(timer, &sampler->timers) {
		if (timer->redrawn && throttled != sampler->throttled)
			timer_heed_limit(timer);
		if (sampler->set.enabled)
			timer_redraw_if_due(timer, &sampler->set);
	}
	wake_for_redraws(sampler);
}

static void relieve(void *context)
{
	struct perf_sampler *sampler = context;

	perf_set_read_rings(&sampler->set, take, sampler);
}

static bool sampler_enable(struct source *source, bool on, GError **error)
{
	struct perf_sampler *sampler = (void *)source;

	for_each(timer, &sampler->timers)
		timer->resumed_at = on ? clock_now() : timer->resumed_at;
	perf_set_enable(&sampler->set, on);
	return true;
}

static bool is_per_thread(const struct perf_sampler *sampler)
{
	return sampler->set.per_thread || !sampler->collection->rights.per_cpu;
}

/* A period that the kernel varies may have grown far past the last one that was seen. */
static void check_event_type(struct perf_sampler *sampler, uint32_t event_type)
{
	const struct recording *recording = sampler->collection->recording;
	const struct sum *sum = &sampler->sums.items[event_type];
	struct event_total total = { .sampled = sum->weight };

	for_each(stream, &sampler->set.streams) {
		uint64_t scale = stream->scale ?: 1;

		if (stream->event_type != event_type)
			continue;
		if (stream->attr.freq && (stream->attr.type == PERF_TYPE_SOFTWARE ||
					  stream->attr.type == PERF_TYPE_TRACEPOINT ||
					  sum->weight < 100 * sum->heaviest || !sum->weight))
			return;
		total.counted +=
			scale * perf_set_read(&sampler->set, stream - sampler->set.streams.items);
		total.pending +=
			2 * sampler->set.rings.count *
			(stream->attr.freq ? sum->heaviest : scale * stream->attr.sample_period);
	}
	totals_check_event(sampler->collection,
			   recording_text(recording, recording->event_types.items[event_type].name),
			   total, is_per_thread(sampler));
}

static void account_for_throttle(const struct perf_sampler *sampler, struct recording *recording)
{
	bool weighed = sampler->timers.count + sampler->set.has_switch_stream ==
		       sampler->set.streams.count;

	for_each(timer, &sampler->timers)
		weighed &= timer->owed != NULL;
	recording->info.throttled += sampler->throttled;
	if (sampler->throttled && !weighed)
		note_add(
			recording, "throttled",
			"The kernel throttled sampling %s times, so totals are short. Lower the rate, or raise kernel.perf_event_max_sample_rate.",
			text_count(sampler->throttled).text);
	if (sampler->slowed)
		note_highest_rate(recording);
}

static void sampler_finish(struct source *source, struct collection *collection)
{
	struct perf_sampler *sampler = (void *)source;
	struct recording *recording = collection->recording;

	perf_set_read(&sampler->set, 0);
	tally(sampler, collection);
	multiplexing_account(&sampler->multiplexing, collection);
	account_for_throttle(sampler, recording);
	note_discarded(recording, sampler->set.discarded);
	for_each(timer, &sampler->timers)
		timer_account(timer, recording);
	for (uint32_t event_type = 1; event_type < sampler->sums.count; event_type++)
		if (recording->event_types.items[event_type].unit == UNIT_EVENTS)
			check_event_type(sampler, event_type);
}

static void sampler_close(struct source *source)
{
	struct perf_sampler *sampler = (void *)source;

	reducer_on_delay(sampler->collection->reducer, NULL, NULL);
	perf_set_close(&sampler->set);
	deep_stacks_free(sampler->deep_stacks);
	for_each(timer, &sampler->timers)
		timer_free(timer);
	array_free(&sampler->timers);
	array_free(&sampler->sums);
	array_free(&sampler->multiplexing.scales);
	g_free(sampler);
}

static const struct source_ops sampler_ops = { .enable = sampler_enable,
					       .drain = sampler_drain,
					       .finish = sampler_finish,
					       .close = sampler_close };

/* Some events give wrong data sources unless another counts beside them. */
static void add_companion(struct perf_sampler *sampler, struct perf_stream *stream, uint64_t code)
{
	struct perf_stream companion = { .attr = perf_attributes(stream->attr.type, code),
					 .cpus = stream->cpus };

	companion.attr.exclude_user = stream->attr.exclude_user;
	companion.attr.exclude_kernel = stream->attr.exclude_kernel;
	array_push(&sampler->set.streams, companion);
	stream->grouped = true;
}

/* Until the set is open, a stream's event type is 1 + the position of its event. */
static void add_stream(struct perf_sampler *sampler, const struct event *event, uint32_t position,
		       unsigned core_type)
{
	const struct collection *collection = sampler->collection;
	const struct core_type *type = &processor_here()->types[core_type];
	uint64_t companion = companion_of(type->design, event->on[core_type].code);
	struct perf_stream stream = { .attr = perf_request(collection, event, core_type),
				      .event_type = 1 + position,
				      .scale = event_scale(event, core_type),
				      .cpus = type->name && is_core_event(event) ? &type->cpus
										 : NULL };

	if (companion)
		add_companion(sampler, &stream, companion);

	if (event_is_timer(event)) {
		struct timer timer = { .stream = sampler->set.streams.count,
				       .asked = event->period
							?: SECOND / collection->plan->frequency,
				       .redrawn = !is_per_thread(sampler) };

		timer_init(&timer, &stream.attr, collection);
		array_push(&sampler->timers, timer);
		sampler->set.has_switch_stream |= timer.owed != NULL;
		wake_for_redraws(sampler);
	} else if (stream.attr.freq && stream.attr.sample_freq > perf_highest_rate()) {
		stream.attr.sample_freq = perf_highest_rate();
		sampler->slowed = true;
	}
	stream.drops_user = !event->user && !stream.attr.exclude_user;
	stream.drops_kernel = !event->kernel && !stream.attr.exclude_kernel;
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
	/* An event of their own, so that the kernel counts their losses apart from the samples'. */
	if (sampler->set.has_switch_stream) {
		struct perf_stream switches = { .attr = perf_attributes(PERF_TYPE_SOFTWARE,
									PERF_COUNT_SW_DUMMY) };

		switches.attr.context_switch = true;
		array_push(&sampler->set.streams, switches);
	}
	if (hardware)
		multiplexing_prepare(&sampler->multiplexing, &sampler->set, sampler->collection);
}

/* A companion fails in the name of the event after it. */
static const struct event *failed_event(const struct perf_set *set, const event_list *events)
{
	for (uint32_t i = set->failed_stream; i < set->streams.count; i++)
		if (set->streams.items[i].event_type)
			return &events->items[set->streams.items[i].event_type - 1];
	return events->items;
}

static void describe_timing(const struct perf_sampler *sampler, const struct timer *timer)
{
	const struct perf_stream *stream = &sampler->set.streams.items[timer->stream];

	sampler->collection->timing = (struct timing){ .period = timer->mean,
						       .user = !stream->attr.exclude_user,
						       .kernel = !stream->attr.exclude_kernel,
						       .per_thread = is_per_thread(sampler),
						       .may_skip = timer->fast && !timer->owed };
	reducer_time(sampler->collection->reducer, stream->event_type);
}

static void describe_limits(const struct perf_set *set, const struct collection *collection)
{
	for_each(event, &collection->plan->events)
		if (event_is_tracepoint(event) && event->period)
			collection->recording->info.lost_remedy =
				"Sample one hit in N with -c N, or use a larger --buffer-size, or --stacks fp for -g.";
	if (set->halved)
		collection->recording->info.lost_remedy =
			"The limit on locked memory kept them small: raise `ulimit -l`, or use a lower rate.";
	if (set->stack_limit && !collection->recording->info.deepest_stack)
		note_add(
			collection->recording, "buffers",
			"Only %s bytes of each stack were copied, to fit the buffers, so deeper stacks may be cut. %s.",
			text_count(set->stack_limit).text,
			set->halved ? "Raise `ulimit -l`" : "Use a larger --buffer-size");
	if (!collection->rights.kernel)
		note_add(collection->recording, "rights",
			 "Only user code was sampled. %s to see the kernel too.",
			 perf_rights_remedy());
}

/*
 * By CPU, every other program would fill the rings with these, and by thread none is missed. But
 * the scheduler reports to both the threads that an event concerns, which would count it twice.
 */
static bool are_best_by_thread(const event_list *events)
{
	for_each(event, events)
		if (!event_is_tracepoint(event) || event->period != 1 ||
		    g_str_has_prefix(event->name, "sched:"))
			return false;
	return true;
}

static struct source *open_events(struct collection *collection, const event_list *events,
				  GError **error)
{
	struct perf_sampler *sampler = g_new(struct perf_sampler, 1);

	*sampler =
		(struct perf_sampler){ .source = { .ops = &sampler_ops },
				       .collection = collection,
				       .set.ring_size = perf_request_ring_size(collection->plan) };
	/* The kernel keeps branch records across a switch only for a thread's own events. */
	sampler->set.per_thread =
		(collection->plan->stacks == STACKS_LBR || are_best_by_thread(events)) &&
		!collection->system_wide;
	add_streams(sampler, events);
	if (!perf_set_open(&sampler->set, collection)) {
		perf_request_explain(failed_event(&sampler->set, events), error);
		sampler_close(&sampler->source);
		return NULL;
	}
	for_each(stream, &sampler->set.streams)
		if (stream->event_type)
			stream->event_type = collection_event_type(
				collection, &events->items[stream->event_type - 1]);
	array_resize(&sampler->sums, collection->recording->event_types.count);
	if (sampler->timers.count)
		describe_timing(sampler, sampler->timers.items);
	sampler->deep_stacks = deep_stacks_open(&sampler->set);
	if (collection->plan->stacks)
		reducer_on_delay(collection->reducer, relieve, sampler);
	collection->recording->info.source =
		sampler->timers.count == events->count ? RUN_TIMER : RUN_PERF;
	describe_limits(&sampler->set, collection);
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
	if (event_list_parse(&events, "cpu-clock", error)) {
		events.items->period = collection->plan->period;
		source = open_events(collection, &events, error);
	}
	event_list_free(&events);
	return source;
}
