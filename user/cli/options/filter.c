#include "cli/options/filter.h"

#include "base/text.h"
#include "cli/command.h"

/* Names may hold commas, so a list is tried both whole and split. */
static void add_patterns(char ***list, const char *text, bool split)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_auto(GStrv) items = text_split_list(split ? text : "");

	if (*list)
		g_strv_builder_addv(builder, (const char **)*list);
	g_strv_builder_add(builder, text);
	g_strv_builder_addv(builder, (const char **)items);
	g_strfreev(*list);
	*list = g_strv_builder_end(builder);
}

static gboolean take_patterns(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = data;
	const struct {
		const char *option;
		char ***list;
	} lists[] = {
		{ "--process", &filter->processes },	{ "--pid", &filter->processes },
		{ "--thread", &filter->threads },	{ "--module", &filter->modules },
		{ "--function", &filter->functions },	{ "--mark", &filter->marks },
		{ "--event", &filter->events },		{ "--own", &filter->charge.own },
		{ "--system", &filter->charge.system },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		if (g_str_has_suffix(option, lists[i].option + 1))
			add_patterns(lists[i].list, text, !strpbrk(text, "(<"));
	return TRUE;
}

static gboolean take_cpus(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = data;

	filter->some_cpus = true;
	return cpus_parse(&filter->cpus, text, error);
}

static gboolean take_time(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = data;
	g_auto(GStrv) ends = g_strsplit_set(text, ",-:", 2);

	if (!ends[0] || !ends[1])
		return fail_usage(error, "--time takes FROM-TO, such as 0.5-2, 1.5- or -250ms");
	if ((*g_strstrip(ends[0]) && !text_to_duration(ends[0], "--time", &filter->from, error)) ||
	    (*g_strstrip(ends[1]) && !text_to_duration(ends[1], "--time", &filter->to, error)))
		return FALSE;
	return !*ends[1] || filter->to > filter->from ||
	       fail_usage(error, "--time must end after it begins");
}

static gboolean take_charge(const char *option, const char *text, void *data, GError **error)
{
	int choice;

	if (!text_to_choice(text, option, charge_names, &choice, error))
		return FALSE;
	((struct filter *)data)->charge.to = choice;
	return TRUE;
}

static gboolean take_raw(const char *option, const char *text, void *data, GError **error)
{
	return ((struct filter *)data)->raw = true;
}

static gboolean take_kernel_waits(const char *option, const char *text, void *data, GError **error)
{
	return ((struct filter *)data)->kernel_waits = true;
}

void filter_add_options(struct filter *filter, GOptionContext *options)
{
	enum { BYTES = G_OPTION_FLAG_FILENAME };
	static const GOptionEntry entries[] = {
		{ "process", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "Only these processes, by name or pid", "PATTERN,..." },
		{ "pid", 0, BYTES | G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_CALLBACK, take_patterns },
		{ "thread", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "Only these threads, by name or tid", "PATTERN,..." },
		{ "module", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "Only these modules, by path or base name", "PATTERN,..." },
		{ "function", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "Only these functions", "PATTERN,..." },
		{ "mark", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "Only what these marks name", "PATTERN,..." },
		{ "event", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns, "Only these events",
		  "PATTERN,..." },
		{ "cpu", 0, 0, G_OPTION_ARG_CALLBACK, take_cpus, "Only these CPUs", "0-3,8" },
		{ "time", 0, 0, G_OPTION_ARG_CALLBACK, take_time,
		  "Only this stretch, in seconds from the start", "FROM-TO" },
		{ "charge-to", 0, 0, G_OPTION_ARG_CALLBACK, take_charge,
		  "Charge time in libraries and the kernel to the nearest caller in own or managed code",
		  "CODE" },
		{ "own", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "With --charge-to: these modules are yours", "PATTERN,..." },
		{ "system", 0, BYTES, G_OPTION_ARG_CALLBACK, take_patterns,
		  "With --charge-to: these are not", "PATTERN,..." },
		{ "raw", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, take_raw,
		  "Turn skid correction off" },
		{ "kernel-waits", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, take_kernel_waits,
		  "Follow the stacks of waits into the kernel" },
		{ 0 },
	};

	command_add_options(options, "filter", "Filters:", entries, filter);
}

void filter_free_options(struct filter *filter)
{
	char **lists[] = { filter->processes,  filter->threads,	     filter->modules,
			   filter->functions,  filter->marks,	     filter->events,
			   filter->charge.own, filter->charge.system };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
}
