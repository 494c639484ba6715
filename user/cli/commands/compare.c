#include "cli/command.h"
#include "cli/judging.h"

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

	if (argc > 1 || !base || !new)
		return fail_usage(error, "give the recordings as --base FILE... --new FILE...");
	judging_run(&judging, &inputs, (GStrv[]){ base, new }, SIDES, error);
	return judging_status(&judging, error);
}

const struct command compare_command = {
	.name = "compare",
	.arguments = "--base FILE... --new FILE...",
	.summary = "Say what became faster or slower between two sets of recordings",
	.example = "sepctl compare --base before/*.sep --new after/*.sep --by line",
	.run = run,
};
