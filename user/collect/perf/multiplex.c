#include "collect/perf/multiplex.h"

#include "base/clock.h"

/* Events are switched on one after another, so their times differ a little in any case. */
#define NEARLY_ALL 0.98

void multiplexing_prepare(struct multiplexing *state, struct perf_set *set,
			  const struct collection *collection)
{
	struct perf_stream reference = { perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY) };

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

void multiplexing_update(struct multiplexing *state, struct perf_set *set)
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

void multiplexing_account(const struct multiplexing *state, struct collection *collection)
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
