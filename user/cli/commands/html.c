#include <unistd.h>

#include "cli/command.h"
#include "cli/destination.h"
#include "cli/judging.h"
#include "cli/versions.h"
#include "show/html/page.h"

enum { NEEDS = INPUTS_LINES | INPUTS_CODE | INPUTS_TIMED | INPUTS_SHARED };

/* Returns the files of each version. Each recording is one, unless they are a bench's. */
static GPtrArray *open_versions(struct page_request *request, struct judging *judging,
				struct inputs *inputs, char **paths, GError **error)
{
	g_autoptr(GPtrArray) versions = NULL;

	if (!judging_check(judging, &inputs->demands, error))
		return NULL;
	if (request->is_bench) {
		if ((versions = versions_of_bench(*paths, error)))
			request->by_function =
				judging_compare(judging, inputs, (GStrv *)versions->pdata,
						versions->len, NEEDS, error);
		return request->by_function ? g_steal_pointer(&versions) : NULL;
	}
	if (!inputs_open(inputs, paths, NEEDS, error))
		return NULL;
	versions = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
	for_each(recording, &inputs->recordings)
		g_ptr_array_add(versions, g_strdupv((char *[]){ (*recording)->path, NULL }));
	return g_steal_pointer(&versions);
}

/* Recordings that cannot be compared can still be shown side by side. */
static void compare_versions(struct page_request *request, const GPtrArray *versions,
			     struct judging *judging, const struct inputs *inputs, GError **why_not)
{
	const GStrv *files = (GStrv *)versions->pdata;

	if (versions->len > 1 && !request->by_function)
		request->by_function =
			judging_compare_open(judging, inputs, files, versions->len, why_not);
	judging->how.by = COMPARE_BY_LINE;
	if (request->by_function)
		request->by_line =
			judging_compare_open(judging, inputs, files, versions->len, why_not);
	request->not_compared = *why_not ? (*why_not)->message : NULL;
}

static bool write_versions(struct page_request *request, const GPtrArray *versions, FILE *out,
			   unsigned *source_files, GError **error)
{
	g_autoptr(GArray) owners = g_array_new(FALSE, FALSE, sizeof(unsigned));

	for (unsigned version = 0; version < versions->len; version++)
		for (char **file = versions->pdata[version]; *file; file++)
			g_array_append_val(owners, version);
	for (enum key key = 0; key < KEY_COUNT; key++) {
		struct demands demands = { 0 };

		demands_add_key(&demands, key);
		request->keys[key] = demands_check(&demands, request->profile, NULL);
	}
	request->versions = (unsigned *)owners->data;
	return page_write(request, out, source_files, error);
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(destination_t) destination = { 0 };
	bool no_source = false;
	g_autoptr(options_t) options = command_options(command, NULL);
	g_auto(judging_t) judging = { 0 };
	g_autoptr(GError) why_not = NULL;
	unsigned source_files;

	command_add_option(options, NULL,
			   OPTION_FLAG("no-source", &no_source, "Leave the source text out"));
	destination_add_options(&destination, options);
	judging_add_standards(&judging, options);
	inputs_add_sharing_options(&inputs, options);
	if (!command_parse(options, &argc, &argv, error))
		return ERROR_USAGE;
	if (!destination.path && isatty(STDOUT_FILENO))
		return fail_usage(error, "name the page with -o FILE.html");
	inputs.output = destination.path;
	inputs.demands.wanted[CONTENT_TIMES] = "The timeline";
	if (!destination_open(&destination, error))
		return ERROR_FAILED;

	struct page_request request = {
		.profile = &inputs.profile,
		.is_bench = argc == 2 && g_file_test(argv[1], G_FILE_TEST_IS_DIR),
		.search = &inputs.search,
		.with_source = !no_source,
	};
	g_autoptr(GPtrArray) versions = open_versions(&request, &judging, &inputs, argv + 1, error);

	if (!versions)
		return ERROR_FAILED;
	compare_versions(&request, versions, &judging, &inputs, &why_not);

	G_GNUC_UNUSED g_autoptr(GPtrArray) by_function = request.by_function,
					   by_line = request.by_line;

	if (!write_versions(&request, versions, destination.stream, &source_files, error) ||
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
