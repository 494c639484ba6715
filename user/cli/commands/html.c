#include <unistd.h>

#include "cli/command.h"
#include "cli/destination.h"
#include "cli/judging.h"
#include "cli/versions.h"
#include "show/html/page.h"

enum { NEEDS = INPUTS_LINES | INPUTS_CODE | INPUTS_TIMED | INPUTS_SHARED };

static GPtrArray *open_bench(const char *directory, struct inputs *inputs, GArray *owners,
			     GError **error)
{
	g_autoptr(GPtrArray) versions = versions_of_bench(directory, error);
	struct judging judging = { 0 };

	if (!versions)
		return NULL;
	for (unsigned version = 0; version < versions->len; version++)
		for (char **file = versions->pdata[version]; *file; file++)
			g_array_append_val(owners, version);
	return judging_check(&judging, &inputs->demands, error)
		       ? judging_compare(&judging, inputs, (GStrv *)versions->pdata, versions->len,
					 NEEDS, error)
		       : NULL;
}

static GPtrArray *open_files(char **paths, struct inputs *inputs, GArray *owners, GError **error)
{
	if (!inputs_open(inputs, paths, NEEDS, error))
		return NULL;
	for (unsigned version = 0; version < inputs->recordings.count; version++)
		g_array_append_val(owners, version);
	return g_ptr_array_new();
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(destination_t) destination = { 0 };
	bool no_source = false;
	g_autoptr(options_t) options = command_options(command, NULL);
	g_autoptr(GArray) owners = g_array_new(FALSE, FALSE, sizeof(unsigned));
	unsigned source_files;

	command_add_option(options, NULL,
			   OPTION_FLAG("no-source", &no_source, "Leave the source text out"));
	destination_add_options(&destination, options);
	inputs_add_sharing_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error))
		return ERROR_USAGE;
	if (!destination.path && isatty(STDOUT_FILENO))
		return fail_usage(error, "name the page with -o FILE.html");
	inputs.output = destination.path;
	inputs.demands.wanted[CONTENT_TIMES] = "The timeline";
	if (!destination_open(&destination, error))
		return ERROR_FAILED;

	g_autoptr(GPtrArray) comparisons = argc == 2 && g_file_test(argv[1], G_FILE_TEST_IS_DIR)
						   ? open_bench(argv[1], &inputs, owners, error)
						   : open_files(argv + 1, &inputs, owners, error);

	if (!comparisons)
		return ERROR_FAILED;

	struct page_request request = {
		.profile = &inputs.profile,
		.versions = (unsigned *)owners->data,
		.comparisons = (struct comparison **)comparisons->pdata,
		.comparison_count = comparisons->len,
		.search = &inputs.search,
		.with_source = !no_source,
	};

	if (!page_write(&request, destination.stream, &source_files, error) ||
	    !destination_finish(&destination, error))
		return ERROR_FAILED;
	if (inputs_note(&inputs, "filter"))
		say("%s", inputs_note(&inputs, "filter"));
	if (inputs_note(&inputs, "options"))
		say("%s", inputs_note(&inputs, "options"));
	if (source_files)
		say("the page embeds source from %u file%s; --no-source leaves it out",
		    source_files, source_files > 1 ? "s" : "");
	return 0;
}

const struct command html_command = {
	.name = "html",
	.arguments = "[FILE... | BENCH-DIRECTORY]",
	.summary = "Write a viewer for recordings or a bench, as one page that works offline",
	.example = "sepctl html -o profile.html",
	.run = run,
};
