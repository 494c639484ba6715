#include "collect/sources.h"

#include "base/clock.h"
#include "collect/call_counter.h"
#include "collect/conditions.h"
#include "collect/heap.h"
#include "collect/hotplug.h"
#include "collect/jit/source.h"
#include "collect/marks.h"
#include "collect/off_cpu.h"
#include "collect/quiet.h"
#include "collect/sampler.h"
#include "collect/side_band.h"

/* In the order of opening, enabling and draining; they stop and close in reverse. */
static const struct {
	source_opener *open;
	bool before_launch;
	bool for_heap; /* a heap collection has these sources, and no others */
} kinds[] = {
	{ heap_open, true, true },
	{ quiet_open, true },
	{ jit_source_open, true },
	{ marks_open, true },
	{ hotplug_open },
	{ side_band_open },
	/* Before the sampler, so that wall-clock time is the first measure. */
	{ off_cpu_open },
	{ sampler_open },
	{ call_counter_open },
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

bool sources_enable(struct sources *sources, bool on, GError **error)
{
	uint32_t count = sources->open.count;

	if (on == sources->enabled)
		return true;
	sources->enabled = on;
	if (on)
		sources->enabled_at = clock_now();
	for (uint32_t i = 0; i < count; i++) {
		struct source *source = sources->open.items[on ? i : count - 1 - i];

		if (source->ops->enable && !source->ops->enable(source, on, error))
			return false;
	}
	if (!on)
		sources->sampling_time += clock_now() - sources->enabled_at;
	return true;
}

/*
 * A thread writes each record before it goes on, so whatever a record from before this round
 * depends on is in some ring by the time the round begins.
 */
void sources_drain(struct sources *sources, struct collection *collection)
{
	uint64_t began = clock_now(), latency = 0;

	for_each(source, &sources->open) {
		if ((*source)->ops->drain)
			(*source)->ops->drain(*source, collection);
		latency = MAX(latency, (*source)->latency);
	}
	reducer_flush(collection->reducer, began - MIN(began, latency));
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
}

void sources_close(struct sources *sources)
{
	for (uint32_t i = sources->open.count; i-- > 0;)
		sources->open.items[i]->ops->close(sources->open.items[i]);
	array_free(&sources->open);
}
