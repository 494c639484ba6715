#include "collector/sources.h"

#include "base/clock.h"
#include "collect/driver/driver.h"
#include "collect/jit/source.h"
#include "collect/scope.h"
#include "collect/totals/totals.h"
#include "events/precise.h"
#include "selftest/self_test.h"
#include "store/writer.h"

static const struct event *first_event(const struct plan *plan, bool hardware)
{
	for_each(event, &plan->events)
		if (event_is_hardware(event) == hardware)
			return event;
	return NULL;
}

/* As under page-table isolation, where only the kernel can map PEBS's buffer. */
static struct source *open_more_exact(struct collection *collection)
{
	const struct plan *plan = collection->plan;
	bool gains = false;

	for_each(event, &plan->events)
		gains |= proven_makes_precise(event) && !plan->imprecise;
	if (!gains || !self_test_recall(collection->recording, SOURCE_PERF).precise ||
	    self_test_recall(collection->recording, SOURCE_DRIVER).precise)
		return NULL;

	struct source *source = proven_open(collection, SOURCE_PERF, NULL);

	if (source)
		note_add(
			collection->recording, "source",
			"Sampling through perf_event, not by the driver: only perf_event has passed the self-test of exact samples here");
	return source;
}

static struct source *open_best(struct collection *collection, GError **error)
{
	g_autoptr(GError) no_driver = NULL;
	g_autoptr(GError) no_perf = NULL;
	struct source *source =
		open_more_exact(collection) ?: proven_open(collection, SOURCE_DRIVER, &no_driver);

	if (source)
		return source;
	source = proven_open(collection, SOURCE_PERF, &no_perf);
	if (source) {
		note_add(collection->recording, "source",
			 "Sampling through perf_event, not by the driver: %s", no_driver->message);
		return source;
	}
	if (!collection->plan->default_events) {
		g_propagate_error(error, g_steal_pointer(&no_perf));
		return NULL;
	}
	source = timer_sampler_open(collection, error);
	if (source)
		note_add(collection->recording, "source",
			 "Sampling by timer, not by the driver: %s", no_driver->message);
	/* With no PMU at all, that is the reason for both. */
	if (source && driver_kernel_found_pmu())
		note_add(collection->recording, "source",
			 "Sampling by timer, not through perf_event: %s", no_perf->message);
	return source;
}

static bool check_choice(const struct plan *plan, GError **error)
{
	const struct event *hardware = first_event(plan, true),
			   *software = first_event(plan, false);

	for_each(event, &plan->events)
		if (event->precise && precision_of(event) == PRECISION_NONE)
			return fail(
				error,
				"%s cannot be precise: this processor's PEBS samples only some of the events that retire; leave out :p",
				event->name);
	if (plan->source == SOURCE_TIMER && hardware && !plan->default_events)
		return fail_usage(error, "the timer cannot count %s; leave out -e or --source",
				  hardware->name);
	return plan->source != SOURCE_DRIVER || !software ||
	       fail_usage(
		       error,
		       "the driver samples hardware events, and %s is not one; leave out --source",
		       software->name);
}

static struct source *open_chosen(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;

	if (!check_choice(plan, error))
		return NULL;
	if (plan->source == SOURCE_DRIVER) {
		struct source *source = proven_open(collection, SOURCE_DRIVER, error);

		g_prefix_error(error, "the driver cannot be used: ");
		return source;
	}
	if (plan->source == SOURCE_TIMER)
		return timer_sampler_open(collection, error);
	if (plan->source == SOURCE_PERF || first_event(plan, false))
		return proven_open(collection, SOURCE_PERF, error);
	return open_best(collection, error);
}

/* Tells the recording of one type of a hybrid processor's cores, and the events that it lacks. */
static void describe_cores(struct collection *collection, unsigned type)
{
	struct recording *recording = collection->recording;
	const struct core_type *core = &processor_here()->types[type];
	struct run_cores cores = { .name = run_info_text(&recording->info, core->name) };
	g_autoptr(GString) names = g_string_new(NULL);

	for_each_cpu(cpu, &core->cpus)
		array_push(&cores.cpus, cpu);
	for_each(event, &collection->plan->events) {
		if (!event_is_lacking(event, type))
			continue;

		const char *name = collection_event_name(collection, event);

		array_push(&cores.lacking, run_info_text(&recording->info, name));
		g_string_append_printf(names, "%s%s", names->len ? ", " : "", name);
	}
	array_push(&recording->info.cores, cores);
	if (names->len)
		note_add(
			recording, "lacking",
			"Lacking on %ss, and so counted only on the others: %s. `--by core` keeps the types apart.",
			core->name, names->str);
}

/* The best sampler that the plan allows: the driver, perf_event, or the timer. */
static void describe_precision(struct recording *recording, const struct event *event)
{
	enum precision precision = event->precise ? precision_of(event) : PRECISION_EXACT;

	recording->info.ibs |= precision == PRECISION_TAGGED;
	if (precision == PRECISION_TAGGED)
		note_add(
			recording, "precision",
			"%s was sampled by IBS, which tags instructions as they enter the pipeline: a stall is charged to later ones, and wrong paths to none. For time, leave out :p.",
			event->name);
	else if (precision == PRECISION_UNPROMISED)
		note_add(
			recording, "precision",
			"%s is not counted at retirement, so PEBS names an instruction near its cause.",
			event->name);
}

static struct source *sampler_open(struct collection *collection, GError **error)
{
	struct source *source = open_chosen(collection, error);
	unsigned types = processor_here()->type_count;

	for (unsigned type = 0; source && types > 1 && type < types; type++)
		describe_cores(collection, type);
	for_each(event, &collection->plan->events)
		if (source)
			describe_precision(collection->recording, event);
	return source;
}

/* In the order of opening, enabling and draining; they stop and close in reverse. */
static const struct {
	source_opener *open;
	bool before_launch;
	bool for_heap; /* a heap collection has these sources, and no others */
} kinds[] = {
	{ heap_open, true, true },
	{ jit_source_open, true },
	{ marks_open, true },
	{ scope_open },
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
