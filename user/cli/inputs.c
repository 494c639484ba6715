#include "cli/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"
#include "collector/output.h"
#include "import/perf_data.h"
#include "store/command_line.h"
#include "store/writer.h"
#include "system/progress.h"

/* Names may hold commas, so a list is tried both whole and split. */
bool take_patterns(const char *option, const char *text, void *data, GError **error)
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

static bool take_idle(const char *option, const char *text, void *data, GError **error)
{
	static const char *const names[] = { "show", "hide", "only", NULL };
	int choice;

	if (!text_to_choice(text, option, names, &choice, error))
		return false;
	((struct filter *)data)->idle = IDLE_SHOW + choice;
	return true;
}

void inputs_add_options(struct inputs *inputs, struct options *options)
{
	struct filter *filter = &inputs->filter;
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
		OPTION_CALL("benchmark", "PATTERN,...", take_patterns, &filter->benchmarks,
			    "Only the timed parts of these benchmarks"),
		OPTION_CALL("event", "PATTERN,...", take_patterns, &filter->events,
			    "Only these events"),
		OPTION_CALL("cpu", "0-3,8", take_cpus, filter, "Only these CPUs"),
		OPTION_CALL("time", "FROM-TO", take_time, filter,
			    "Only this range, in seconds from the start"),
		OPTION_CALL(
			"charge-to", "CODE", take_charge, filter,
			"Charge time in libraries and the kernel to the nearest caller in own or managed code"),
		OPTION_CALL("own", "PATTERN,...", take_patterns, &filter->charge.own,
			    "These modules, source files or functions are your own code"),
		OPTION_CALL("system", "PATTERN,...", take_patterns, &filter->charge.system,
			    "These are library code"),
		OPTION_FLAG("raw", &filter->raw, "Turn skid correction off"),
		OPTION_CALL("idle", "CHOICE", take_idle, filter,
			    "The waits of idle threads: hide (the default in text), show or only"),
		OPTION_FLAG("kernel-waits", &filter->kernel_waits,
			    "Follow the stacks of waits into the kernel"),
		{ 0 },
	};

	command_add_options(options, "Filters:", entries);
	command_add_option(
		options, NULL,
		OPTION_FLAG("full-names", &inputs->profile.full_names,
			    "Show functions with all their scopes and template arguments"));
	command_add_option(options, NULL,
			   OPTION_FLAG("all-notes", &inputs->profile.all_notes,
				       "Also show the minor notes, which concern few samples"));
	search_paths_add_options(&inputs->search, options);
}

static void filter_free_options(struct filter *filter)
{
	char **lists[] = { filter->processes,  filter->threads,	      filter->modules,
			   filter->functions,  filter->marks,	      filter->events,
			   filter->charge.own, filter->charge.system, filter->benchmarks };

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		g_strfreev(lists[i]);
}

void search_paths_add_options(struct search_paths *search, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_LIST("search-binaries", "DIR", &search->binaries,
			    "Also look here for binaries and debug files", .local = true),
		OPTION_LIST("search-sources", "DIR", &search->sources,
			    "Also look here for source files", .local = true),
		OPTION_LIST("map-path", "OLD=NEW", &search->mappings,
			    "Look under NEW for what was under OLD", .local = true),
		OPTION_FLAG("debuginfod", &search->debuginfod,
			    "Ask the servers in DEBUGINFOD_URLS for whatever is missing"),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
}

void search_paths_free(struct search_paths *search)
{
	g_strfreev(search->binaries);
	g_strfreev(search->sources);
	g_strfreev(search->mappings);
}

void inputs_add_sharing_options(struct inputs *inputs, struct options *options)
{
	inputs_add_options(inputs, options);
	command_add_option(options, NULL,
			   OPTION_FLAG("arguments", &inputs->arguments,
				       "Include the command's arguments, which may be private"));
}

static bool name_import(void *context, struct recording *recording, const int *module_files,
			GError **error)
{
	struct resolve_options options = *(const struct resolve_options *)context;

	options.module_files = module_files;
	return resolve_recording(recording, &options, error);
}

/* Unwinding for nothing makes a report on the perf.data of `go build` 15 times as slow. */
static bool needs_stacks(const struct inputs *inputs, unsigned needs)
{
	return !(needs & INPUTS_FLAT) || inputs->filter.charge.to ||
	       inputs->demands.wanted[CONTENT_STACKS] || inputs->demands.needed[CONTENT_STACKS] ||
	       inputs->demands.needed[CONTENT_SYSTEM_CALLS];
}

static struct recording *open_one(const struct inputs *inputs, const char *path, unsigned needs,
				  GError **error)
{
	const struct filter *filter = &inputs->filter;
	/* Reading DWARF for nothing makes a report on javac's perf.data five times as slow. */
	bool lines = needs & INPUTS_LINES || filter->functions || filter->charge.to;
	bool timed = needs & INPUTS_TIMED || filter->from || filter->to;
	struct resolve_options options = { .parts = (lines ? RESOLVE_LINES : 0) | RESOLVE_SKID |
						    (needs & INPUTS_CODE ? RESOLVE_CODE : 0),
					   .search = inputs->search };

	if (filter->raw)
		options.parts &= ~RESOLVE_SKID;
	if (perf_data_detect(path))
		return perf_data_read(path,
				      (timed ? PERF_DATA_TIMES : 0) |
					      (needs_stacks(inputs, needs) ? PERF_DATA_STACKS : 0),
				      &inputs->search, name_import, &options, error);

	bool look_again =
		inputs->search.binaries || inputs->search.mappings || inputs->search.debuginfod;
	bool names_suffice = !(needs & INPUTS_CODE) && !look_again;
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
	if (perf_data_detect("perf.data"))
		return g_strdupv((char *[]){ "perf.data", NULL });
	(void)fail(
		error,
		"there is no recording (rNNN.sep) in this directory; name a file, or make one with `sepctl record -- COMMAND`");
	return NULL;
}

void inputs_add(struct inputs *inputs, struct recording *recording, unsigned needs)
{
	/* A table of functions is none the worse for missing lines or code. */
	static const char *const on_lines[] = { "lines", "code", NULL };

	inputs->profile.hidden_topics = needs & INPUTS_LINES ? NULL : on_lines;
	inputs->profile.shows_stacks |= needs & INPUTS_SHARED;
	inputs->profile.filter = &inputs->filter;
	profile_add(&inputs->profile, recording);
	array_push(&inputs->recordings, recording);
}

bool inputs_complete(struct inputs *inputs, unsigned needs, GError **error)
{
	/* Whatever shows code folds libraries away. */
	if (!(needs & (INPUTS_OWN_CODE | INPUTS_CODE)) && !inputs->filter.charge.to &&
	    (inputs->filter.charge.own || inputs->filter.charge.system))
		return fail_usage(
			error,
			"--own and --system go with --charge-to own, --callers, annotate or html");
	demands_add_filter(&inputs->demands, &inputs->filter);
	if (inputs->arguments)
		inputs->demands.wanted[CONTENT_ARGUMENTS] = "--arguments";
	return search_paths_check(&inputs->search, error);
}

/* A `path` of NULL or "-" is the `standard` descriptor. */
static bool stat_regular(const char *path, int standard, struct stat *status)
{
	return !(path && strcmp(path, "-") ? stat(path, status) : fstat(standard, status)) &&
	       S_ISREG(status->st_mode);
}

static bool check_not_output(const char *path, const struct stat *output, GError **error)
{
	struct stat input;

	return !stat_regular(path, STDIN_FILENO, &input) || input.st_dev != output->st_dev ||
	       input.st_ino != output->st_ino ||
	       fail(error, "the output would overwrite %s, which is an input; choose another name",
		    path);
}

/* The binaries and sources that a recording names are read too. */
static bool check_output(const char *path, const struct recording *recording, GError **error)
{
	struct stat output;

	if (!stat_regular(path, STDOUT_FILENO, &output) || !output.st_size)
		return true;
	for_each(module, &recording->modules)
		if (!check_not_output(recording_text(recording, module->path), &output, error))
			return false;
	for_each(source, &recording->names.source_files)
		if (!check_not_output(recording_text(recording, source->path), &output, error))
			return false;
	return check_not_output(recording->path, &output, error);
}

bool inputs_open(struct inputs *inputs, char *const *paths, unsigned needs, GError **error)
{
	g_auto(GStrv) files =
		inputs_complete(inputs, needs, error) ? inputs_or_newest(paths, error) : NULL;

	if (!files)
		return false;
	memory_expect_much();
	for (paths = files; *paths; paths++) {
		struct recording *recording = open_one(inputs, *paths, needs, error);

		progress_end();
		if (!recording)
			return false;
		inputs_add(inputs, recording, needs);
		if (!check_output(inputs->output, recording, error))
			return false;
		if (needs & INPUTS_SHARED && !inputs->arguments) {
			g_autofree char *program =
				command_without_arguments(recording_command(recording));

			recording_set_command(recording, program);
		}
	}

	struct filter filter = inputs->filter;

	if (needs & INPUTS_FUNCTIONS_CHOOSE)
		filter.functions = NULL;
	if (!demands_check(&inputs->demands, &inputs->profile, error))
		return false;
	demands_note(&inputs->demands, &inputs->profile);
	return filter_check(&filter, &inputs->profile, error);
}

const char *inputs_note(const struct inputs *inputs, const char *topic)
{
	for_each(note, &inputs->profile.notes)
		if (!strcmp(note->topic, topic))
			return note->text;
	return NULL;
}

void inputs_free(struct inputs *inputs)
{
	profile_free(&inputs->profile);
	filter_free_options(&inputs->filter);
	search_paths_free(&inputs->search);
	for_each(recording, &inputs->recordings)
		recording_free(*recording);
	array_free(&inputs->recordings);
}
