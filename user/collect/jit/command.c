#include "collect/jit/command.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collect/launch.h"
#include "store/command_line.h"
#include "system/rights.h"

enum { TRIAL_SECONDS = 5 };

static bool find_word(char *const *command, struct command_word *word)
{
	static const char *const shells[] = { "sh", "bash", "dash", NULL };
	static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._+-";
	unsigned at = command_skip_wrappers(command);

	if (!command[at])
		return false;
	*word = (struct command_word){ .index = at, .end = strlen(command[at]) };
	if (!g_strv_contains(shells, basename(command[at])) || g_strcmp0(command[at + 1], "-c") ||
	    !command[at + 2])
		return true;

	const char *script = command[at + 2];
	size_t start = g_str_has_prefix(script, "exec ") ? strlen("exec ") : 0;
	size_t end = start + strspn(script + start, plain);

	*word = (struct command_word){
		.index = at + 2, .start = start, .end = end, .is_script = true
	};
	/* A parenthesis would make it the name of a function. */
	return end > start && strchr(" ", script[end]) &&
	       script[end + strspn(script + end, " ")] != '(';
}

/* Those of later commands in the script come along. NULL if it cannot be split. */
static char **script_arguments(const char *script)
{
	char **words = NULL;

	if (!script[strspn(script, " ")])
		return g_new0(char *, 1);
	g_shell_parse_argv(script, NULL, &words, NULL);
	for (char **word = words; word && *word; word++) {
		if (strpbrk(*word, "$`")) {
			g_free(*word);
			*word = g_strdup(UNKNOWN_ARGUMENT);
		}
	}
	return words;
}

bool first_program_find(struct first_program *program, const struct collection *collection)
{
	char **command = collection->plan->command;
	struct command_word word;

	*program = (struct first_program){ .environment = g_strdupv(collection->environment) };
	if (!find_word(command, &word))
		return false;
	program->name = word;
	program->keeps_pid = !word.is_script || (word.start && !strpbrk(command[word.index], "|&"));
	for (unsigned i = 0; i < word.index; i++) {
		g_auto(GStrv) setting = g_strsplit(command[i], "=", 2);

		program->keeps_pid &= !!strcmp(basename(command[i]), "timeout");
		if (g_str_has_prefix(command[i], "PATH="))
			return false;
		if (*command[i] != '-' && g_strv_length(setting) == 2)
			program->environment = g_environ_setenv(program->environment, setting[0],
								setting[1], TRUE);
	}

	g_autofree char *name = g_strndup(command[word.index] + word.start, word.end - word.start);

	program->path = launch_find_program(collection->plan, name);
	program->arguments = word.is_script ? script_arguments(command[word.index] + word.end)
					    : g_strdupv(command + word.index + 1);
	return program->path && program->arguments;
}

void first_program_free(struct first_program *program)
{
	g_free(program->path);
	g_strfreev(program->arguments);
	g_strfreev(program->environment);
}

static char *put_in_script(const char *script, size_t from, size_t to, const char *const *words)
{
	GString *changed = g_string_new_len(script, from);

	for (; *words; words++) {
		g_autofree char *quoted = g_shell_quote(*words);

		g_string_append_printf(changed, " %s", quoted);
	}
	return g_string_free(g_string_append(changed, script + to), FALSE);
}

void command_insert(struct collection *collection, const struct first_program *program,
		    const char *const *added, bool keeps_name)
{
	char **command = collection->plan->command;
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	struct command_word name = program->name;

	for (unsigned i = 0; command[i]; i++) {
		if (i == name.index && name.is_script) {
			g_autofree char *script = put_in_script(
				command[i], keeps_name ? name.end : name.start, name.end, added);

			g_strv_builder_add(words, script);
			continue;
		}
		if (i != name.index || keeps_name)
			g_strv_builder_add(words, command[i]);
		if (i == name.index)
			g_strv_builder_addv(words, (const char **)added);
	}
	collection->command = g_strv_builder_end(words);
}

static void prepare_trial(void *unused)
{
	sigset_t none;

	rights_drop(NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	alarm(TRIAL_SECONDS);
}

int command_try(const char *const *command, char **environment)
{
	int status;

	return g_spawn_sync(NULL, (char **)command, environment,
			    G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL, prepare_trial,
			    NULL, NULL, NULL, &status, NULL) &&
			       WIFEXITED(status)
		       ? WEXITSTATUS(status)
		       : -1;
}
