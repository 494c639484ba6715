#include "cli/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

#include "cli/options/filter.h"
#include "collector/output.h"
#include "import/perf_data.h"
#include "store/command_line.h"
#include "store/writer.h"
#include "system/progress.h"

void inputs_add_options(struct inputs *inputs, struct options *options)
{
	filter_add_options(&inputs->filter, options);
	search_paths_add_options(&inputs->search, options);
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

static struct recording *open_one(const struct inputs *inputs, const char *path, unsigned needs,
				  GError **error)
{
	const struct filter *filter = &inputs->filter;
	/* Reading DWARF for nothing makes a report on javac's perf.data five times as slow. */
	bool lines = needs & INPUTS_LINES || filter->functions;
	bool timed = needs & INPUTS_TIMED || filter->from || filter->to;
	struct resolve_options options = { .parts = (lines ? RESOLVE_LINES : 0) | RESOLVE_SKID |
						    (needs & INPUTS_CODE ? RESOLVE_CODE : 0),
					   .search = inputs->search };

	if (filter->raw)
		options.parts &= ~RESOLVE_SKID;
	if (perf_data_detect(path))
		return perf_data_read(path, timed ? IMPORT_TIMED : 0, &inputs->search, name_import,
				      &options, error);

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
	inputs->profile.filter = &inputs->filter;
	profile_add(&inputs->profile, recording);
	array_push(&inputs->recordings, recording);
}

bool inputs_complete(struct inputs *inputs, GError **error)
{
	if (!inputs->filter.charge.to &&
	    (inputs->filter.charge.own || inputs->filter.charge.system))
		return fail_usage(error, "--own and --system go with --charge-to own");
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
		inputs_complete(inputs, error) ? inputs_or_newest(paths, error) : NULL;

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
