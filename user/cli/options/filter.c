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

static bool take_patterns(const char *option, const char *text, void *data, GError **error)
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
		{ .name = "process",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only these processes, by name or pid" },
		{ .name = "pid", .value = "VALUE", .take = take_patterns },
		{ .name = "thread",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only these threads, by name or tid" },
		{ .name = "module",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only these modules, by path or base name" },
		{ .name = "function",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only these functions" },
		{ .name = "mark",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only what these marks name" },
		{ .name = "event",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "Only these events" },
		{ .name = "cpu", .value = "0-3,8", .take = take_cpus, .help = "Only these CPUs" },
		{ .name = "time",
		  .value = "FROM-TO",
		  .take = take_time,
		  .help = "Only this range, in seconds from the start" },
		{ .name = "charge-to",
		  .value = "CODE",
		  .take = take_charge,
		  .help = "Charge time in libraries and the kernel to the nearest caller in own or managed code" },
		{ .name = "own",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "With --charge-to: these modules are yours" },
		{ .name = "system",
		  .value = "PATTERN,...",
		  .take = take_patterns,
		  .help = "With --charge-to: these are not" },
		{ .name = "raw", .flag = &filter->raw, .help = "Turn skid correction off" },
		{ .name = "kernel-waits",
		  .flag = &filter->kernel_waits,
		  .help = "Follow the stacks of waits into the kernel" },
		{ 0 },
	};

	command_add_options(options, "Filters:", entries, filter);
}

void filter_free_options(struct filter *filter)
{
	char **lists[] = { filter->processes,  filter->threads,	     filter->modules,
			   filter->functions,  filter->marks,	     filter->events,
			   filter->charge.own, filter->charge.system };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
}
