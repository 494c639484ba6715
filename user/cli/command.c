#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

GOptionContext *command_options(const struct command *command, const GOptionEntry *entries)
{
	GOptionContext *options = g_option_context_new(command->arguments);
	g_autofree char *example = g_strconcat("Example:\n  ", command->example, NULL);

	g_option_context_set_help_enabled(options, FALSE);
	g_option_context_set_summary(options, command->summary);
	g_option_context_set_description(options, example);
	if (entries)
		g_option_context_add_main_entries(options, entries, NULL);
	return options;
}

bool command_parse(GOptionContext *options, int *argc, char ***argv, GError **error)
{
	g_autoptr(GError) problem = NULL;
	gboolean help = FALSE;
	const GOptionEntry entries[] = {
		{ "help", 'h', 0, G_OPTION_ARG_NONE, &help, "Show this help" },
		{ 0 },
	};

	g_option_context_add_main_entries(options, entries, NULL);
	if (!g_option_context_parse(options, argc, argv, &problem))
		return fail_usage(error, "%s\nSee '%s --help'.", problem->message, g_get_prgname());
	/* GLib's own --help would leave out the groups. */
	if (help) {
		g_autofree char *text = g_option_context_get_help(options, FALSE, NULL);

		fputs(text, stdout);
		exit(0);
	}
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

void command_add_options(GOptionContext *options, const char *name, const char *title,
			 const GOptionEntry *entries, void *data)
{
	GOptionGroup *group = g_option_group_new(name, title, title, data, NULL);

	g_option_group_add_entries(group, entries);
	g_option_context_add_group(options, group);
}

bool command_no_arguments(char **argv, GError **error)
{
	return !argv[1] || fail_usage(error, "unexpected argument '%s'\nSee '%s --help'.", argv[1],
				      g_get_prgname());
}
