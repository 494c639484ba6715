#include "collect/jit/command.h"

#include <string.h>

struct word {
	unsigned index;
	size_t length; /* in a shell's script it is only the first word */
	bool is_script;
};

static bool is_one_of(const char *path, const char *const *names)
{
	return g_strv_contains(names, basename(path));
}

/* Their arguments are options and numbers, and they change nothing that a program can see. */
static unsigned skip_wrappers(char *const *command)
{
	static const char *const wrappers[] = { "taskset", "numactl", "chrt",	"nice", "ionice",
						"timeout", "nohup",   "stdbuf", NULL };
	unsigned at = 0;

	while (command[at] && is_one_of(command[at], wrappers))
		for (at++; command[at] && (*command[at] == '-' || g_ascii_isdigit(*command[at]));)
			at++;
	return at;
}

static bool find_program(char *const *command, struct word *word)
{
	static const char *const shells[] = { "sh", "bash", "dash", NULL };
	static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._+-";
	unsigned at = skip_wrappers(command);

	if (!command[at])
		return false;
	*word = (struct word){ at, strlen(command[at]) };
	if (!is_one_of(command[at], shells) || g_strcmp0(command[at + 1], "-c") || !command[at + 2])
		return true;

	const char *script = command[at + 2];

	*word = (struct word){ at + 2, strspn(script, plain), true };
	return word->length && script[word->length] == ' ';
}

char *command_program(char *const *command)
{
	struct word word;

	return find_program(command, &word) ? g_strndup(command[word.index], word.length) : NULL;
}

static char *add_to_script(const char *script, size_t at, const char *const *arguments)
{
	GString *changed = g_string_new_len(script, at);

	for (; *arguments; arguments++) {
		g_autofree char *quoted = g_shell_quote(*arguments);

		g_string_append_printf(changed, " %s", quoted);
	}
	return g_string_free(g_string_append(changed, script + at), FALSE);
}

void command_add_arguments(struct collection *collection, const char *const *arguments)
{
	char **command = collection->plan->command;
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	struct word program;

	if (!find_program(command, &program))
		return;
	for (unsigned i = 0; command[i]; i++) {
		g_autofree char *script =
			i == program.index && program.is_script
				? add_to_script(command[i], program.length, arguments)
				: NULL;

		g_strv_builder_add(words, script ?: command[i]);
		if (i == program.index && !script)
			g_strv_builder_addv(words, (const char **)arguments);
	}
	collection->command = g_strv_builder_end(words);
}
