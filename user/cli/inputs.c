#include "cli/inputs.h"

#include "base/memory.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "collect/output.h"
#include "collect/perf_data.h"
#include "store/facts.h"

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
	struct inputs *inputs = data;
	const struct {
		const char *option;
		char ***list;
	} lists[] = {
		{ "--process", &inputs->filter.processes },
		{ "--pid", &inputs->filter.processes },
		{ "--thread", &inputs->filter.threads },
		{ "--module", &inputs->filter.modules },
		{ "--function", &inputs->filter.functions },
		{ "--mark", &inputs->filter.marks },
		{ "--event", &inputs->filter.events },
		{ "--own", &inputs->filter.charge.own },
		{ "--system", &inputs->filter.charge.system },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		if (g_str_has_suffix(option, lists[i].option + 1))
			add_patterns(lists[i].list, text, !strpbrk(text, "(<"));
	return TRUE;
}

static gboolean take_cpus(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = &((struct inputs *)data)->filter;

	filter->some_cpus = true;
	return cpus_parse(&filter->cpus, text, error);
}

static gboolean take_time(const char *option, const char *text, void *data, GError **error)
{
	struct filter *filter = &((struct inputs *)data)->filter;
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
	((struct inputs *)data)->filter.charge.to = choice;
	return TRUE;
}

static gboolean take_raw(const char *option, const char *text, void *data, GError **error)
{
	return ((struct inputs *)data)->filter.raw = true;
}

static gboolean take_kernel_waits(const char *option, const char *text, void *data, GError **error)
{
	return ((struct inputs *)data)->filter.kernel_waits = true;
}

void search_paths_add_options(struct search_paths *search, GOptionContext *options)
{
	const GOptionEntry entries[] = {
		{ "search-binaries", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->binaries,
		  "Also look here for binaries and debug files", "DIR" },
		{ "search-sources", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->sources,
		  "Also look here for source files", "DIR" },
		{ "map-path", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &search->mappings,
		  "Look under NEW for what was under OLD", "OLD=NEW" },
		{ 0 },
	};

	g_option_context_add_main_entries(options, entries, NULL);
}

void search_paths_free(struct search_paths *search)
{
	g_strfreev(search->binaries);
	g_strfreev(search->sources);
	g_strfreev(search->mappings);
}

void inputs_add_options(struct inputs *inputs, GOptionContext *options)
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

	command_add_options(options, "filter", "Filters:", entries, inputs);
	search_paths_add_options(&inputs->search, options);
}

static bool name_import(void *context, struct recording *recording, const int *module_files,
			GError **error)
{
	struct resolve_options options = *(const struct resolve_options *)context;

	options.module_files = module_files;
	return resolve_recording(recording, &options, error);
}

static unsigned how_to_import(const struct filter *filter, unsigned needs)
{
	unsigned how = needs & INPUTS_TIMED || filter->from || filter->to ? IMPORT_TIMED : 0;

	if (needs & INPUTS_NO_STACKS && !filter->charge.to)
		how |= IMPORT_NO_STACKS;
	if (needs & INPUTS_NO_THREADS && !filter->processes && !filter->threads)
		how |= IMPORT_NO_THREADS;
	return how;
}

static struct recording *open_one(const struct inputs *inputs, const char *path, unsigned needs,
				  GError **error)
{
	const struct filter *filter = &inputs->filter;
	struct resolve_options options = { needs & RESOLVE_ALL, inputs->search };

	if (filter->raw)
		options.parts &= ~RESOLVE_SKID;
	if (filter->functions)
		options.parts |= RESOLVE_LINES;
	options.by_function = needs & INPUTS_NO_ADDRESSES && !(options.parts & RESOLVE_LINES);
	if (perf_data_detect(path))
		return perf_data_import(path, how_to_import(filter, needs), name_import, &options,
					error);

	bool look_again = inputs->search.binaries || inputs->search.mappings;
	bool names_suffice = !(needs & RESOLVE_CODE) && !look_again;
	g_autoptr(recording_t) recording = names_suffice ? recording_open_without_code(path, error)
							 : recording_open(path, error);

	if (!recording ||
	    ((!recording->named || look_again) && !resolve_recording(recording, &options, error)))
		return NULL;
	return g_steal_pointer(&recording);
}

GStrv inputs_or_newest(char *const *paths, GError **error)
{
	if (paths && *paths)
		return g_strdupv((char **)paths);

	g_autofree char *newest = output_newest();

	if (newest)
		return g_strdupv((char *[]){ newest, NULL });
	(void)fail(
		error,
		"there is no recording (rNNN.sep) in this directory; name a file, or make one with `sepctl record -- COMMAND`");
	return NULL;
}

void inputs_add(struct inputs *inputs, struct recording *recording, unsigned needs)
{
	/* A table of functions is none the worse for missing lines or code. */
	if (!(needs & (RESOLVE_LINES | RESOLVE_CODE))) {
		notes_remove(recording, "lines");
		notes_remove(recording, "code");
	}
	array_push(&inputs->recordings, recording);
}

bool inputs_open(struct inputs *inputs, char *const *paths, unsigned needs, GError **error)
{
	if (!inputs->filter.charge.to &&
	    (inputs->filter.charge.own || inputs->filter.charge.system))
		return fail_usage(error, "--own and --system go with --charge-to own");
	if (!search_paths_check(&inputs->search, error))
		return false;

	g_auto(GStrv) files = inputs_or_newest(paths, error);

	if (!files)
		return false;
	memory_expect_much();
	for (paths = files; *paths; paths++) {
		struct recording *recording = open_one(inputs, *paths, needs, error);

		progress_end();
		if (!recording)
			return false;
		inputs_add(inputs, recording, needs);
		if (inputs->filter.charge.to && recording->calls.count == 1 &&
		    recording->points.count > 1)
			return fail(
				error,
				"--charge-to needs call stacks, and %s has none; record again with -g",
				*paths);
	}
	return true;
}

void inputs_free(struct inputs *inputs)
{
	const struct filter *filter = &inputs->filter;
	char **lists[] = { filter->processes,  filter->threads,	     filter->modules,
			   filter->functions,  filter->marks,	     filter->events,
			   filter->charge.own, filter->charge.system };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
	search_paths_free(&inputs->search);
	for_each(recording, &inputs->recordings)
		recording_free(*recording);
	array_free(&inputs->recordings);
}
