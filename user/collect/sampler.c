#include "collect/sampler.h"

#include "collect/perf_sampler.h"
#include "collect/proven.h"
#include "collect/core_types.h"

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
	struct source *source = proven_driver_open(collection, &no_driver);
	bool timer_will_do = collection->plan->default_events;

	if (source)
		return source;
	source = proven_perf_open(collection, timer_will_do ? NULL : error);

	const char *instead = source ? "through perf_event" : "by timer";

	if (!source && timer_will_do)
		source = timer_sampler_open(collection, error);
	if (source)
		note_add(collection->recording, "source", "Sampling %s, not by the driver: %s",
			 instead, no_driver->message);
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
