#include "collector/sources.h"

#include "base/clock.h"
#include "collect/calls/counter.h"
#include "collect/heap/heap.h"
#include "collect/jit/source.h"
#include "collect/perf/side_band.h"
#include "collect/totals/totals.h"
#include "collect/waits/off_cpu.h"
#include "store/writer.h"

/* In the order of opening, enabling and draining; they stop and close in reverse. */
static const struct {
	source_opener *open;
	bool before_launch;
	bool for_heap; /* a heap collection has these sources, and no others */
} kinds[] = {
	{ heap_open, true, true },
	{ jit_source_open, true },
	{ marks_open, true },
	{ side_band_open },
	/* Before the sampler, so that wall-clock time is the first event type. */
	{ off_cpu_open },
	{ sampler_open },
	{ call_counter_open },
	{ totals_open },
	/* Last, so that its clock sees the command and little else. */
	{ conditions_open },
};

bool sources_open(struct sources *sources, struct collection *collection, bool before_launch,
		  GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		GError *problem = NULL;
		bool wanted = kinds[i].before_launch == before_launch &&
			      kinds[i].for_heap == collection->plan->heap;
		struct source *source = wanted ? kinds[i].open(collection, &problem) : NULL;

		if (source)
			array_push(&sources->open, source);
		if (problem) {
			g_propagate_error(error, problem);
			return false;
		}
	}
	return true;
}

/* In reverse, and all of them whatever fails. */
static bool switch_off(struct sources *sources, uint32_t count, GError **error)
{
	bool all = true;

	while (count--) {
		struct source *source = sources->open.items[count];

		if (source->ops->enable && !source->ops->enable(source, false, all ? error : NULL))
			all = false;
	}
	return all;
}

static bool switch_on(struct sources *sources, GError **error)
{
	for_each(source, &sources->open) {
		if ((*source)->ops->enable && !(*source)->ops->enable(*source, true, error)) {
			switch_off(sources, source - sources->open.items, NULL);
			return false;
		}
	}
	return true;
}

bool sources_enable(struct sources *sources, bool on, GError **error)
{
	if (on == sources->enabled)
		return true;
	if (on) {
		sources->enabled_at = clock_now();
		sources->enabled = switch_on(sources, error);
		return sources->enabled;
	}
	sources->enabled = false;

	bool paused = switch_off(sources, sources->open.count, error);

	sources->sampling_time += clock_now() - sources->enabled_at;
	return paused;
}

/* Returns the longest that any of them may still hold a record back. */
static uint64_t drain_each(struct sources *sources, struct collection *collection)
{
	uint64_t latency = 0;

	for_each(source, &sources->open) {
		if ((*source)->ops->drain)
			(*source)->ops->drain(*source, collection);
		latency = MAX(latency, (*source)->latency);
	}
	for_each(source, &sources->open)
		if ((*source)->ops->catch_up)
			(*source)->ops->catch_up(*source, collection);
	return latency;
}

/*
 * A thread writes each record before it goes on, so whatever a record from before this round
 * depends on is in some ring by the time the round begins.
 */
void sources_drain(struct sources *sources, struct collection *collection)
{
	uint64_t began = clock_now(), latency = drain_each(sources, collection);

	reducer_flush(collection->reducer, began - MIN(began, latency));
}

struct rolling {
	struct sources *sources;
	struct collection *collection;
	uint64_t written_at;
};

static void visit_rows(void *context, const struct roll *roll)
{
	const struct rolling *rolling = context;

	reducer_visit_rows(rolling->collection->reducer, roll);
	for_each(source, &rolling->sources->open)
		if ((*source)->ops->visit_rows)
			(*source)->ops->visit_rows(*source, roll);
}

static void keep_up(void *context, bool hold)
{
	struct rolling *rolling = context;

	/* The rings are emptied, but their records wait in the reducer's queue. */
	if (hold) {
		drain_each(rolling->sources, rolling->collection);
		reducer_defer(rolling->collection->reducer);
		return;
	}
	sources_drain(rolling->sources, rolling->collection);
	if (clock_now() - rolling->written_at < WRITE_INTERVAL / 2)
		return;
	/* An error lasts, and the roll's next round reports it. */
	writer_flush(rolling->collection->recording, NULL);
	sources_save(rolling->sources, rolling->collection);
	rolling->written_at = clock_now();
}

bool sources_roll(struct sources *sources, struct collection *collection, uint64_t bytes,
		  GError **error)
{
	struct rolling rolling = { sources, collection, clock_now() };

	return recording_roll(collection->recording,
			      &(struct roller){ bytes, visit_rows, keep_up, &rolling }, error);
}

void sources_save(struct sources *sources, struct collection *collection)
{
	for_each(source, &sources->open)
		if ((*source)->ops->save)
			(*source)->ops->save(*source, collection);
}

uint64_t sources_interval(const struct sources *sources)
{
	uint64_t interval = UINT64_MAX;

	for_each(source, &sources->open)
		interval = MIN(interval, (*source)->interval ?: UINT64_MAX);
	return interval;
}

void sources_finish(struct sources *sources, struct collection *collection)
{
	sources_enable(sources, false, NULL);
	sources_drain(sources, collection);
	for_each(source, &sources->open)
		if ((*source)->ops->finish)
			(*source)->ops->finish(*source, collection);
	reducer_flush(collection->reducer, UINT64_MAX);
	for_each(source, &sources->open)
		if ((*source)->ops->conclude)
			(*source)->ops->conclude(*source, collection);
}

void sources_close(struct sources *sources)
{
	for (uint32_t i = sources->open.count; i-- > 0;)
		sources->open.items[i]->ops->close(sources->open.items[i]);
	array_free(&sources->open);
}
