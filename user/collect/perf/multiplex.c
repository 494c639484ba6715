#include "collect/perf/multiplex.h"

#include "base/clock.h"

/* Events are switched on one after another, so their times differ a little in any case. */
#define NEARLY_ALL 0.98

void multiplexing_prepare(struct multiplexing *turns, struct perf_set *set,
			  const struct collection *collection)
{
	struct perf_stream reference = { perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY) };

	turns->began = clock_now();
	turns->least_share = 1;
	if (collection->rights.per_cpu && !set->per_thread)
		return;
	/* A thread's event on one CPU counts as enabled while the thread runs on any. */
	reference.attr.exclude_kernel = true;
	array_push(&set->streams, reference);
	turns->reference = set->streams.count;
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

static void update_stream(struct multiplexing *turns, const struct perf_ring *ring, uint32_t stream,
			  uint32_t event_type)
{
	struct perf_handle times = times_of(ring, stream);
	size_t at = (size_t)ring->cpu * turns->event_types + event_type;

	if (!event_type || !times.enabled)
		return;
	if (turns->reference)
		times.enabled = MIN(times.enabled, times_of(ring, turns->reference - 1).running);
	if (at >= turns->scales.count)
		array_resize(&turns->scales, at + 1);
	turns->scales.items[at] = 0;
	if (times.running >= NEARLY_ALL * times.enabled)
		return;
	if (times.running) {
		turns->scales.items[at] = (double)times.enabled / times.running;
		turns->least_share = MIN(turns->least_share, 1 / turns->scales.items[at]);
	} else {
		turns->starved |= times.enabled > 10 * MILLISECOND;
	}
}

void multiplexing_update(struct multiplexing *turns, struct perf_set *set)
{
	uint64_t now = clock_now();

	/* Reading interrupts each CPU, and the shares soon settle. */
	if (!turns->began ||
	    (set->enabled && now - turns->read_at < MIN((now - turns->began) / 4, 10 * SECOND)))
		return;
	turns->read_at = now;
	turns->least_share = 1;
	turns->starved = false;
	perf_set_read(set, 0);
	for_each(stream, &set->streams)
		turns->event_types = MAX(turns->event_types, stream->event_type + 1);
	for_each(ring, &set->rings)
		for_each(stream, &set->streams)
			update_stream(turns, ring, stream - set->streams.items, stream->event_type);
}

void multiplexing_account(const struct multiplexing *turns, struct recording *recording)
{
	if (turns->began && turns->least_share < 1)
		note_multiplexing(recording, turns->least_share);
	if (turns->starved)
		note_add(
			recording, "multiplexed",
			"Some events never had a counter, so their totals are short. Give fewer, run for longer, or stop other profilers.");
}
