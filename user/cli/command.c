#include "cli/command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ending.h"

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

const char *command_short_option(const char *word)
{
	const char *letter = *word == '-' ? word + 1 + strspn(word + 1, "agq") : "";

	return *letter && strchr("CFIdenopr", *letter) ? letter : NULL;
}

/* GLib knows `-F 99` only. Given `-F99`, it would take the next word for the value. */
static GPtrArray *detach_values(int argc, char **argv)
{
	GPtrArray *words = g_ptr_array_new_null_terminated(argc, NULL, TRUE);
	bool is_value = false, ended = false;

	for (int i = 0; i < argc; i++) {
		const char *letter = is_value || ended ? NULL : command_short_option(argv[i]);
		g_autofree char *option =
			letter && letter[1] ? g_strndup(argv[i], letter + 1 - argv[i]) : NULL;

		if (option)
			g_ptr_array_add(words, (char *)g_intern_string(option));
		g_ptr_array_add(words, option ? (char *)letter + 1 : argv[i]);
		ended |= !is_value && !strcmp(argv[i], "--");
		is_value = letter && !letter[1];
	}
	return words;
}

static bool parse_words(GOptionContext *options, int *argc, char **argv, GError **error)
{
	g_autoptr(GPtrArray) words = detach_values(*argc, argv);
	char **left = (char **)words->pdata;
	int count = words->len, first = 1;

	if (!g_option_context_parse(options, &count, &left, error))
		return false;
	if (count == 1 || !g_option_context_get_strict_posix(options)) {
		memcpy(argv, left, count * sizeof(*argv));
		*argc = count;
		return true;
	}
	/* The profiled command gets its words as they were typed. */
	while (first < *argc && argv[first] != left[1])
		first++;
	memmove(argv + 1, argv + first, (*argc - first) * sizeof(*argv));
	*argc -= first - 1;
	return true;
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
	if (!parse_words(options, argc, *argv, &problem))
		return fail_usage(error, "%s\nSee '%s --help'.", problem->message, g_get_prgname());
	/* GLib's own --help would leave out the groups. */
	if (help) {
		char *text = g_option_context_get_help(options, FALSE, NULL);

		fputs(text, stdout);
		g_free(text);
		exit(ending_finish(0, NULL));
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
