#include <stdio.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "import/perf_data.h"
#include "show/account.h"
#include "store/writer.h"

struct coverage {
	uint64_t samples, named, with_lines;
};

static bool measure_coverage(const struct recording *recording, struct coverage *coverage,
			     GError **error)
{
	g_autofree struct point_sum *sums = recording_point_sums(recording, error);
	const struct names *names = &recording->names;

	*coverage = (struct coverage){ 0 };
	for (uint32_t point = 0; sums && recording->named && point < recording->points.count;
	     point++) {
		const struct place *place =
			&names->places.items[recording->points.items[point].location];

		coverage->samples += sums[point].count;
		coverage->named += place->body && !place->reason ? sums[point].count : 0;
		coverage->with_lines +=
			names->scopes.items[place->scope].line ? sums[point].count : 0;
	}
	return sums;
}

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

static bool resolve_file(const char *path, const struct resolve_options *options, GError **error)
{
	g_autofree char *shown = text_printable(path);
	struct coverage before, after;

	if (perf_data_detect(path))
		return fail(
			error,
			"%s is a perf.data, which is named each time that it is read; give the search options to that command",
			path);

	g_autoptr(recording_t) recording = recording_open(path, error);

	if (!recording || !measure_coverage(recording, &before, error) ||
	    !writer_rewrite(recording, NULL, NULL, error) ||
	    !resolve_recording(recording, options, error) ||
	    !measure_coverage(recording, &after, error) || !writer_finish(recording, error))
		return false;
	printf("%s: %.1f%% of samples have a function (before: %.1f%%), and %.1f%% a line (before: %.1f%%)\n",
	       shown, percent(after.named, after.samples), percent(before.named, after.samples),
	       percent(after.with_lines, after.samples), percent(before.with_lines, after.samples));
	fflush(stdout);

	g_auto(profile_t) profile = { 0 };

	profile_add(&profile, recording);
	account_say_notes(&profile);
	return true;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_autoptr(options_t) parser = command_options(command, NULL);
	struct resolve_options options = { .parts = RESOLVE_ALL, .search.resolving = true };
	g_auto(GStrv) paths = NULL;

	search_paths_add_options(&options.search, parser);

	bool fine = command_parse(parser, &argc, &argv, error) &&
		    search_paths_check(&options.search, error) &&
		    (paths = inputs_or_newest(argv + 1, error));

	for (char **path = paths; fine && *path; path++)
		fine = resolve_file(*path, &options, error);
	search_paths_free(&options.search);
	return fine ? 0 : ERROR_FAILED;
}

const struct command resolve_command = {
	.name = "resolve",
	.arguments = "[FILE...]",
	.summary = "Add names and lines that were found after recording",
	.example = "sepctl resolve r000.sep --search-binaries build/unstripped",
	.run = run,
};
