#include "store/command_line.h"

#define OMITTED "..."

char *command_without_arguments(const char *command)
{
	command += strspn(command, " \t\n({");

	int length = (int)strcspn(command, " \t\n=;|&<>()$`'\"");

	if (!command[length])
		return g_strdup(command);
	return g_strdup_printf("%.*s%c" OMITTED, length, command,
			       command[length] == '=' ? '=' : ' ');
}

/* Their arguments are options and numbers, and they change nothing that a program can see. */
static unsigned skip_wrapper(char *const *words, unsigned at)
{
	static const char *const wrappers[] = { "taskset", "numactl", "chrt",	"nice", "ionice",
						"timeout", "nohup",   "stdbuf", NULL };

	if (g_strv_contains(wrappers, basename(words[at])))
		for (at++; words[at] && (*words[at] == '-' || g_ascii_isdigit(*words[at]));)
			at++;
	else if (!strcmp(basename(words[at]), "env"))
		for (at++; words[at] && *words[at] != '-' && strchr(words[at], '=');)
			at++;
	return at;
}

unsigned command_skip_wrappers(char *const *words)
{
	unsigned at = 0;

	for (unsigned next; words[at] && (next = skip_wrapper(words, at)) > at;)
		at = next;
	return at;
}

char *command_title(char *const *words)
{
	unsigned at = command_skip_wrappers(words);
	/* A word that names no program is the value of a wrapper's option. */
	g_autofree char *found = at && words[at] ? g_find_program_in_path(words[at]) : NULL;
	g_autofree char *command =
		found ? g_strconcat(words[at], " " OMITTED, NULL) : g_strjoinv(" ", (char **)words);

	return command_without_arguments(command);
}

bool command_lacks_arguments(const char *command)
{
	g_autofree char *bare = command_without_arguments(command);

	return g_str_has_suffix(command, OMITTED) && !strcmp(command, bare);
}

const char *recording_command(const struct recording *recording)
{
	const struct run_info *info = &recording->info;

	return *info->bench.command ? info->bench.command : info->command;
}
