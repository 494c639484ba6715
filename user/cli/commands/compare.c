#include "cli/command.h"
#include "cli/judging.h"

static const char *const side_options[SIDES] = { "--base", "--new" };

/*
 * --base and --new each take all the words up to the next option, which GOption cannot express.
 * Moves them, with their files, out of argv.
 */
static void take_files(int *argc, char **argv, GStrvBuilder *files[SIDES])
{
	GStrvBuilder *current = NULL;
	int kept = 1;

	for (int i = 1; i < *argc; i++) {
		char *word = argv[i];

		if (*word == '-')
			current = NULL;
		for (enum side side = BASE; side < SIDES; side++) {
			size_t length = strlen(side_options[side]);

			if (!strncmp(argv[i], side_options[side], length) &&
			    strchr("=", argv[i][length])) {
				current = files[side];
				word += length + (word[length] == '=');
			}
		}
		if (!current)
			argv[kept++] = word;
		else if (*word)
			g_strv_builder_add(current, word);
	}
	argv[ *argc = kept] = NULL;
}

static int run(int argc, char **argv, GError **error)
{
	g_auto(inputs_t) inputs = { 0 };
	g_auto(judging_t) judging = { 0 };
	g_autoptr(GOptionContext) options = command_options(&compare_command, NULL);
	g_autoptr(GStrvBuilder) base_files = g_strv_builder_new();
	g_autoptr(GStrvBuilder) new_files = g_strv_builder_new();

	judging_add_options(&judging, options);
	inputs_add_options(&inputs, options);
	inputs_add_sharing_options(&inputs, options);
	take_files(&argc, argv, (GStrvBuilder *[]){ base_files, new_files });
	if (!command_parse(options, &argc, &argv, error) ||
	    !judging_check(&judging, &inputs.demands, error))
		return ERROR_USAGE;

	g_auto(GStrv) base = g_strv_builder_end(base_files);
	g_auto(GStrv) new = g_strv_builder_end(new_files);

	if (argc > 1 || !*base || !*new)
		return fail_usage(error, "give the recordings as --base FILE... --new FILE...");
	return !judging_run(&judging, &inputs, (GStrv[]){ base, new }, SIDES, error);
}

const struct command compare_command = {
	.name = "compare",
	.arguments = "--base FILE... --new FILE...",
	.summary = "Say what became faster or slower between two sets of recordings",
	.example = "sepctl compare --base before/*.sep --new after/*.sep --by line",
	.run = run,
};
