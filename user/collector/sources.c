#include "collector/sources.h"

#include "base/clock.h"
#include "collect/jit/source.h"
#include "collect/totals/totals.h"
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

bool sources_open(struct sources *sources, bool before_launch, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		GError *problem = NULL;
		bool wanted = kinds[i].before_launch == before_launch &&
			      kinds[i].for_heap == sources->collection->plan->heap;
		struct source *source =
			wanted ? kinds[i].open(sources->collection, &problem) : NULL;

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

/* Calls one of the operations of each source that has it. */
#define call_each(sources, operation)          \
	for_each(source, &(sources)->open)     \
		if ((*source)->ops->operation) \
	(*source)->ops->operation(*source, (sources)->collection)

static void drain_each(struct sources *sources)
{
	call_each(sources, drain);
	call_each(sources, catch_up);
}

/*
 * A thread writes each record before it goes on, so whatever a record from before this round
 * depends on is in some ring by the time the round begins.
 */
void sources_drain(struct sources *sources)
{
	uint64_t began = clock_now();

	drain_each(sources);
	reducer_flush(sources->collection->reducer, began);
}

static void visit_rows(void *context, const struct roll *roll)
{
	const struct sources *sources = context;

	reducer_visit_rows(sources->collection->reducer, roll);
	for_each(source, &sources->open)
		if ((*source)->ops->visit_rows)
			(*source)->ops->visit_rows(*source, roll);
}

static void keep_up(void *context, bool hold)
{
	struct sources *sources = context;

	/* The rings are emptied, but their records wait in the reducer's queue. */
	if (hold) {
		drain_each(sources);
		reducer_defer(sources->collection->reducer);
		return;
	}
	sources_drain(sources);
	if (clock_now() - sources->written_at < WRITE_INTERVAL / 2)
		return;
	/* An error lasts, and the roll's next round reports it. */
	writer_flush(sources->collection->recording, NULL);
	sources_save(sources);
	sources->written_at = clock_now();
}

bool sources_roll(struct sources *sources, uint64_t bytes, GError **error)
{
	sources->written_at = clock_now();
	return recording_roll(sources->collection->recording,
			      &(struct roller){ .bytes = bytes,
						.visit_rows = visit_rows,
						.keep_up = keep_up,
						.context = sources },
			      error);
}

void sources_save(struct sources *sources)
{
	call_each(sources, save);
}

uint64_t sources_interval(const struct sources *sources)
{
	uint64_t interval = UINT64_MAX;

	for_each(source, &sources->open)
		interval = MIN(interval, (*source)->interval ?: UINT64_MAX);
	return interval;
}

void sources_finish(struct sources *sources)
{
	g_assert(!sources->enabled);
	sources_drain(sources);
	call_each(sources, finish);
	reducer_flush(sources->collection->reducer, UINT64_MAX);
	call_each(sources, conclude);
}

void sources_close(struct sources *sources)
{
	for (uint32_t i = sources->open.count; i-- > 0;)
		sources->open.items[i]->ops->close(sources->open.items[i]);
	array_free(&sources->open);
}
