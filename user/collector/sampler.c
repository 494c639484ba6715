#include "collect/driver/driver.h"
#include "collector/sources.h"
#include "selftest/self_test.h"

static const struct event *first_event(const struct plan *plan, bool hardware)
{
	for_each(event, &plan->events)
		if (event_is_hardware(event) == hardware)
			return event;
	return NULL;
}

static struct source *open_best(struct collection *collection, GError **error)
{
	g_autoptr(GError) no_driver = NULL;
	g_autoptr(GError) no_perf = NULL;
	struct source *source = proven_open(collection, SOURCE_DRIVER, &no_driver);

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

struct source *sampler_open(struct collection *collection, GError **error)
{
	struct source *source = open_chosen(collection, error);
	unsigned types = processor_here()->type_count;

	for (unsigned type = 0; source && types > 1 && type < types; type++)
		describe_cores(collection, type);
	return source;
}
