#include "cli/command.h"

#include <string.h>

GOptionContext *command_options(const struct command *command, const GOptionEntry *entries)
{
	GOptionContext *options = g_option_context_new(command->arguments);
	g_autofree char *example = g_strconcat("Example:\n  ", command->example, "\n", NULL);

	g_option_context_set_summary(options, command->summary);
	g_option_context_set_description(options, example);
	if (entries)
		g_option_context_add_main_entries(options, entries, NULL);
	return options;
}

bool command_parse(GOptionContext *options, int *argc, char ***argv, GError **error)
{
	g_autoptr(GError) problem = NULL;

	if (!g_option_context_parse(options, argc, argv, &problem))
		return fail_usage(error, "%s\nSee '%s --help'.", problem->message, g_get_prgname());
	for (int i = 1; i < *argc; i++) {
		if (!strcmp((*argv)[i], "--")) {
			memmove(*argv + i, *argv + i + 1, (--*argc - i) * sizeof(**argv));
			break;
		}
		/* With strict parsing, a "--" after the first argument is the profiled command's.
		 */
		if (g_option_context_get_strict_posix(options))
			break;
	}
	(*argv)[*argc] = NULL;
	return true;
}
