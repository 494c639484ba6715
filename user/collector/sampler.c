#include "collector/sampler.h"

#include "collect/driver/load.h"
#include "collect/perf/sampler.h"
#include "collector/core_types.h"
#include "selftest/proven.h"

static const struct event *first_event(const struct plan *plan, bool hardware)
{
	for_each(event, &plan->events)
		if (event_is_hardware(event) == hardware)
			return event;
	return NULL;
}

static struct source *open_driver(struct collection *collection, GError **error)
{
	struct source *source = proven_driver_open(collection, error);

	g_prefix_error(error, "the driver cannot be used: ");
	return source;
}

static struct source *open_best(struct collection *collection, GError **error)
{
	g_autoptr(GError) no_driver = NULL;
	g_autoptr(GError) no_perf = NULL;
	struct source *source = proven_driver_open(collection, &no_driver);

	if (source)
		return source;
	source = proven_perf_open(collection, &no_perf);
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

static struct source *open_chosen(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;
	const struct event *hardware = first_event(plan, true),
			   *software = first_event(plan, false);

	if (plan->source == SOURCE_TIMER && hardware && !plan->default_events) {
		g_set_error(error, SEP_ERROR, ERROR_USAGE,
			    "the timer cannot count %s; leave out -e or --source", hardware->name);
		return NULL;
	}
	if (plan->source == SOURCE_DRIVER && software) {
		g_set_error(
			error, SEP_ERROR, ERROR_USAGE,
			"the driver samples hardware events, and %s is not one; leave out --source",
			software->name);
		return NULL;
	}
	if (plan->source == SOURCE_DRIVER)
		return open_driver(collection, error);
	if (plan->source == SOURCE_TIMER)
		return timer_sampler_open(collection, error);
	if (plan->source == SOURCE_PERF || software)
		return proven_perf_open(collection, error);
	return open_best(collection, error);
}

struct source *sampler_open(struct collection *collection, GError **error)
{
	struct source *source = open_chosen(collection, error);

	if (source)
		core_types_describe(collection);
	return source;
}
