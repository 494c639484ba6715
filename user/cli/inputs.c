#include "cli/inputs.h"

#include "base/memory.h"
#include "base/progress.h"
#include "cli/filter_options.h"
#include "collect/output.h"
#include "collect/perf_data.h"
#include "store/facts.h"

void inputs_add_options(struct inputs *inputs, GOptionContext *options)
{
	filter_add_options(&inputs->filter, options);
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
	filter_free_options(&inputs->filter);
	search_paths_free(&inputs->search);
	for_each(recording, &inputs->recordings)
		recording_free(*recording);
	array_free(&inputs->recordings);
}
