#include "cli/options/filter.h"

#include "base/text.h"
#include "cli/command.h"

/* Names may hold commas, so a list is tried both whole and split. */
static bool take_patterns(const char *option, const char *text, void *data, GError **error)
{
	char ***list = data;
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) items = text_split_list(strpbrk(text, "(<") ? "" : text);

	if (*list)
		g_strv_builder_addv(builder, (const char **)*list);
	g_strv_builder_add(builder, text);
	g_strv_builder_addv(builder, (const char **)items);
	g_strfreev(*list);
	*list = g_strv_builder_end(builder);
	return true;
}

static bool take_cpus(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = data;

	filter->some_cpus = true;
	return cpus_parse(&filter->cpus, text, error);
}

static bool take_time(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = data;
	g_auto(GStrv) ends = g_strsplit_set(text, ",-:", 2);

	if (!ends[0] || !ends[1])
		return fail_usage(error, "--time takes FROM-TO, such as 0.5-2, 1.5- or -250ms");
	if ((*g_strstrip(ends[0]) && !text_to_duration(ends[0], "--time", &filter->from, error)) ||
	    (*g_strstrip(ends[1]) && !text_to_duration(ends[1], "--time", &filter->to, error)))
		return false;
	return !*ends[1] || filter->to > filter->from ||
	       fail_usage(error, "--time must end after it begins");
}

static bool take_charge(const char *option, const char *text, void *data, GError **error)
{
	int choice;

	if (!text_to_choice(text, option, charge_names, &choice, error))
		return false;
	((struct filter *)data)->charge.to = choice;
	return true;
}

void filter_add_options(struct filter *filter, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_CALL("process", "PATTERN,...", take_patterns, &filter->processes,
			    "Only these processes, by name or pid"),
		OPTION_CALL("pid", "VALUE", take_patterns, &filter->processes, NULL),
		OPTION_CALL("thread", "PATTERN,...", take_patterns, &filter->threads,
			    "Only these threads, by name or tid"),
		OPTION_CALL("module", "PATTERN,...", take_patterns, &filter->modules,
			    "Only these modules, by path or base name"),
		OPTION_CALL("function", "PATTERN,...", take_patterns, &filter->functions,
			    "Only these functions"),
		OPTION_CALL("mark", "PATTERN,...", take_patterns, &filter->marks,
			    "Only what these marks name"),
		OPTION_CALL("event", "PATTERN,...", take_patterns, &filter->events,
			    "Only these events"),
		OPTION_CALL("cpu", "0-3,8", take_cpus, filter, "Only these CPUs"),
		OPTION_CALL("time", "FROM-TO", take_time, filter,
			    "Only this range, in seconds from the start"),
		OPTION_CALL(
			"charge-to", "CODE", take_charge, filter,
			"Charge time in libraries and the kernel to the nearest caller in own or managed code"),
		OPTION_CALL("own", "PATTERN,...", take_patterns, &filter->charge.own,
			    "With --charge-to: these modules are yours"),
		OPTION_CALL("system", "PATTERN,...", take_patterns, &filter->charge.system,
			    "With --charge-to: these are not"),
		OPTION_FLAG("raw", &filter->raw, "Turn skid correction off"),
		OPTION_FLAG("kernel-waits", &filter->kernel_waits,
			    "Follow the stacks of waits into the kernel"),
		{ 0 },
	};

	command_add_options(options, "Filters:", entries);
}

void filter_free_options(struct filter *filter)
{
	char **lists[] = { filter->processes,  filter->threads,	     filter->modules,
			   filter->functions,  filter->marks,	     filter->events,
			   filter->charge.own, filter->charge.system };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
}
