#include "cli/command.h"
#include "cli/judging.h"
#include "cli/versions.h"

/* `arguments` are a bench's directory, or the old and the new; perf's two files if there are none.
 */
static GPtrArray *choose_versions(char **base, char **new, char **arguments, GError **error)
{
	unsigned count = g_strv_length(arguments);

	if (base && new && !count)
		return versions_of_paths(base, new, error);
	if (!base && !new &&count == 1 && g_file_test(*arguments, G_FILE_TEST_IS_DIR))
		return versions_of_bench(*arguments, error);
	if (!base && !new &&count == 2)
		return versions_of_paths((char *[]){ arguments[0], NULL }, arguments + 1, error);
	if (!base && !new && !count && g_file_test("perf.data.old", G_FILE_TEST_EXISTS))
		return versions_of_paths((char *[]){ "perf.data.old", NULL },
					 (char *[]){ "perf.data", NULL }, error);
	(void)fail_usage(
		error,
		"give the recordings as --base FILE... --new FILE..., or as OLD NEW, or name a bench's directory");
	return NULL;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(judging_t) judging = { 0 };
	g_auto(GStrv) base = NULL, new = NULL;
	const struct option_entry entries[] = {
		OPTION_LIST("base", "FILE...", &base, "The recordings of the old version",
			    .greedy = true),
		OPTION_LIST("new", "FILE...", &new, "Those of the new version", .greedy = true),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(command, entries);

	judging_add_options(&judging, options);
	inputs_add_sharing_options(&inputs, options);

	if (!command_parse(options, &argc, &argv, error) ||
	    !judging_check(&judging, &inputs.demands, error))
		return ERROR_USAGE;

	g_autoptr(GPtrArray) versions = choose_versions(base, new, argv + 1, error);

	if (versions)
		judging_run(&judging, &inputs, (GStrv *)versions->pdata, versions->len, error);
	return judging_status(&judging, error);
}

const struct command compare_command = {
	.name = "compare",
	.arguments = "--base FILE... --new FILE... | OLD NEW | BENCH-DIRECTORY",
	.summary = "Say what became faster or slower between two sets of recordings",
	.example = "sepctl compare --base before/*.sep --new after/*.sep --by line",
	.run = run,
};
