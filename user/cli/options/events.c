#include "cli/options/events.h"

#include "cli/command.h"
#include "events/preset.h"

static gboolean take_events(const char *option, const char *text, void *data, GError **error)
{
	struct plan *plan = data;
	g_autofree char *earlier = plan->event_names;

	plan->event_names = g_strconcat(earlier ?: "", ",", text, NULL);
	return TRUE;
}

void plan_add_event_options(struct plan *plan, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "events", 'e', 0, G_OPTION_ARG_CALLBACK, take_events,
		  "Each is NAME[:u][:k][:p][:sa=PERIOD]; `sepctl events` lists the names",
		  "EVENT,..." },
		{ "preset", 0, 0, G_OPTION_ARG_STRING, &plan->preset,
		  "An analysis: hotspots, topdown, branches, cache or memory", "NAME[:u]" },
		{ "event-files", 0, 0, G_OPTION_ARG_FILENAME, &plan->event_files,
		  "Take more names from Intel's or the kernel's JSON files", "DIRECTORY" },
		{ 0 },
	};

	command_add_options(options, "events", "Which events:", entries, plan);
}

static bool add_preset(struct plan *plan, struct event_catalogue *catalogue, GError **error)
{
	struct preset preset;

	if (!preset_add_events(plan->preset, catalogue, &plan->events, &preset, error))
		return false;
	plan->data_addresses |= preset.data_addresses;
	plan->default_events |= preset.timer_will_do && !plan->event_names;
	return !preset.data_addresses || !plan->counting ||
	       fail_usage(error, "--preset %s needs samples; use `sepctl record`", preset.name);
}

/* Topdown's register holds shares of the slots, so those must be counted beside it. */
static bool add_slots(event_list *events, struct event_catalogue *catalogue, GError **error)
{
	const struct event *metric = NULL;

	for_each(event, events) {
		if (event->on[0].code == SLOTS_CODE)
			return true;
		metric = code_is_metric(event->on[0].code) ? event : metric;
	}
	return !metric || event_list_parse_from(catalogue, events,
						!metric->kernel ? "slots:u"
						: !metric->user ? "slots:k"
								: "slots",
						error);
}

static const char *default_names(const struct plan *plan)
{
	if (!plan->counting)
		return "cycles";
	return plan->system_wide
		       ? "cpu-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"
		       : "task-clock,context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses";
}

bool plan_choose_events(struct plan *plan, GError **error)
{
	g_auto(event_catalogue_t) catalogue = { plan->counting, plan->event_files };

	if ((plan->event_files && !event_files_read(&catalogue, error)) ||
	    (plan->event_names &&
	     !event_list_parse_from(&catalogue, &plan->events, plan->event_names, error)) ||
	    (plan->preset && !add_preset(plan, &catalogue, error)))
		return false;
	if (!plan->events.count) {
		plan->default_events = true;
		return event_list_parse_from(&catalogue, &plan->events, default_names(plan), error);
	}
	for_each(event, &plan->events) {
		plan->data_addresses |= event->precise && g_str_has_prefix(event->name, "mem-");
		if (!plan->counting && !event->pmu && code_is_metric(event->on[0].code))
			return fail_usage(error,
					  "%s can be counted but not sampled; use `sepctl stat`",
					  event->name);
	}
	return add_slots(&plan->events, &catalogue, error);
}
