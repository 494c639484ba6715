#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collector/state.h"
#include "store/writer.h"
#include "system/rights.h"

/* A storm of new processes wakes the collector no more often than this. */
#define SHORTEST_SLEEP (2 * MILLISECOND)

int collector_take_signals(struct collector *collector)
{
	int ending = launch_take_signals(&collector->launch, collector->signals);

	if (ending) {
		collector->interrupted = ending;
		collector->interrupted_at = clock_now();
	}
	if (collector->launch.pid && launch_reap(&collector->launch, false))
		collector->command_ended = clock_now();
	return ending;
}

bool collector_set_sampling(struct collector *collector, bool on, GError **error)
{
	collector->delayed = false;
	return sources_enable(&collector->sources, on, error);
}

static char *describe(struct collector *collector)
{
	struct collection *collection = &collector->collection;

	sources_drain(&collector->sources, collection);
	return g_strdup_printf("%s: %s samples in %.1f s, source %s, collector pid %d, writing %s",
			       collector->sources.enabled ? "running" : "paused",
			       text_count(reducer_kept(collection->reducer)).text,
			       (double)(clock_now() - collector->origin) / SECOND,
			       fact_text(collection->recording, "source"), getpid(),
			       collection->recording->path);
}

static void serve(struct collector *collector, struct control_request *request)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *status = NULL;
	struct record mark = { clock_now(), RECORD_MARK, .name = request->text };

	switch (request->verb) {
	case CONTROL_STOP:
		collector->stop = *request;
		return;
	case CONTROL_STATUS:
		status = describe(collector);
		break;
	case CONTROL_MARK:
		reducer_add(collector->collection.reducer, &mark);
		/* Allocations have no times, so those before the mark are read before the reply. */
		if (collector->collection.plan->heap)
			sources_drain(&collector->sources, &collector->collection);
		break;
	case CONTROL_PAUSE:
	case CONTROL_RESUME:
		collector_set_sampling(collector, request->verb == CONTROL_RESUME, &error);
		break;
	}
	control_reply(request, status ?: "", error);
}

static void serve_requests(struct collector *collector)
{
	struct control_request request;

	/* The command runs as the invoking user, and may pause its own recording. */
	for (int i = 0; i < 2; i++)
		while (collector->stop.connection < 0 &&
		       control_accept(&collector->listeners[i], i == 0 ? rights_user() : 0,
				      &request))
			serve(collector, &request);
}

static bool is_over(const struct collector *collector)
{
	if (collector->stop.connection >= 0)
		return true;
	if (collector->collection.plan->command)
		return !collector->launch.pid;
	return collector->interrupted || targets_have_ended(&collector->targets);
}

static void wait_for_news(struct collector *collector, uint64_t until)
{
	struct epoll_event ready[64];
	uint64_t began = clock_now();
	int timeout = until > began ? (until - began + MILLISECOND - 1) / MILLISECOND : 0;
	int count = epoll_wait(collector->collection.epoll, ready, G_N_ELEMENTS(ready), timeout);
	bool only_records = count > 0;
	/* Without root the rings are small, and a few samples with stacks fill one. */
	bool can_wait = collector->collection.rights.per_cpu;

	for (int i = 0; i < count; i++) {
		int fd = ready[i].data.fd;

		can_wait &= !!(ready[i].data.u64 & WATCH_CAN_WAIT);
		if (fd == collector->signals)
			collector_take_signals(collector);
		else if (fd == collector->listeners[0].fd || fd == collector->listeners[1].fd)
			serve_requests(collector);
		else
			continue;
		only_records = false;
	}

	uint64_t slept = clock_now() - began;

	if (only_records && slept < SHORTEST_SLEEP &&
	    (can_wait || !collector->collection.plan->stacks))
		g_usleep((SHORTEST_SLEEP - slept) / MICROSECOND);
}

static bool is_full(const struct collector *collector)
{
	return collector->full_at &&
	       writer_size(collector->collection.recording) >= collector->full_at;
}

/* False if the recording has reached its size and must end, or on an error. */
static bool make_room(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	uint64_t most = collection->plan->max_size;

	if (!is_full(collector))
		return true;
	if (!collection->plan->rolling) {
		note_add(collection->recording, "size",
			 "Sampling ended early, when the recording reached --max-size.");
		return false;
	}
	/* A roll replaces whatever is at the recording's path. */
	if (!collector_rescue(collector, error) ||
	    !sources_roll(&collector->sources, collection, most / 2, error))
		return false;
	/* Where the latest samples alone need that much, rolling again at once would gain nothing.
	 */
	collector->full_at = MAX(most, writer_size(collection->recording) + most / 4);
	return true;
}

bool collector_loop(struct collector *collector, GError **error)
{
	struct collection *collection = &collector->collection;
	uint64_t duration = collection->plan->duration;
	uint64_t begin = collector->origin + collection->plan->delay;
	uint64_t end = duration ? begin + duration : UINT64_MAX;
	uint64_t now = clock_now(), next_write = now + WRITE_INTERVAL, next_drain = 0;

	collector->delayed = collection->plan->delay && !collection->plan->paused;
	collector->full_at = collection->plan->max_size;
	while (!is_over(collector) && now < end) {
		if (next_drain <= now)
			next_drain = now +
				     MIN(sources_interval(&collector->sources), 2 * WRITE_INTERVAL);
		wait_for_news(collector,
			      MIN(MIN(next_write, next_drain), collector->delayed ? begin : end));
		now = clock_now();
		if (is_over(collector) || now >= end)
			break;
		if (collector->delayed && now >= begin &&
		    !collector_set_sampling(collector, true, error))
			return false;
		sources_drain(&collector->sources, collection);
		if (now < next_write && !is_full(collector))
			continue;
		if (!writer_flush(collection->recording, error))
			return false;
		if (!make_room(collector, error))
			return !*error;
		sources_save(&collector->sources, collection);
		next_write = now + WRITE_INTERVAL;
		if (sources_interval(&collector->sources) >= WRITE_INTERVAL)
			next_drain = 0;
	}
	return true;
}
