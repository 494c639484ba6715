#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/ending.h"
#include "cli/habits.h"
#include "cli/options/sep_syntax.h"
#include "collect/launch.h"
#include "machine/settings.h"
#include "system/rights.h"

/* In the order of --help. */
static const struct command *const commands[] = {
	/* clang-format off */
	&start_command,
	&stop_command,
	&pause_command,
	&resume_command,
	&mark_command,
	&status_command,
	&record_command,
	&heap_command,
	&stat_command,
	&report_command,
	&annotate_command,
	&bench_command,
	&compare_command,
	&history_command,
	&top_command,
	&html_command,
	&export_command,
	&resolve_command,
	&fetch_command,
	&events_command,
	&doctor_command,
	/* clang-format on */
};

static void print_help(FILE *out)
{
	fputs("Usage: sepctl COMMAND [OPTION...]\n\nA sampling profiler. The commands:\n", out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fprintf(out,
		"\nExample:\n  %s\n\n`sepctl COMMAND --help` lists a command's options.\n"
		"perf's commands and options work too, or name ours.\n",
		start_command.example);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		if (!g_ascii_strcasecmp(name, commands[i]->name))
			return commands[i];
	return NULL;
}

/* argv[0] is the name as it was typed, and argv[-1] may be overwritten. */
static int run_command(int argc, char **argv, GError **error)
{
	const struct command_habit *habit = command_habits;

	while (habit->name && g_ascii_strcasecmp(*argv, habit->name))
		habit++;
	if (habit->advice)
		return fail_usage(error, "perf's %s is not a command here: %s", habit->name,
				  habit->advice);

	const struct command *command = find_command(habit->ours ?: *argv);

	if (!command)
		return fail_usage(error, "there is no command '%s'; `sepctl --help` lists them",
				  *argv);

	g_autofree char *name = g_strconcat("sepctl ", command->name, NULL);

	g_set_prgname(name);
	if (habit->option) {
		argv[-1] = *argv;
		*argv-- = (char *)habit->option;
		argc++;
	}
	return command->run(command, argc, argv, error);
}

static int dispatch(int argc, char **argv, GError **error)
{
	char *help_on[] = { *argv, argc > 2 ? argv[2] : NULL, "--help", NULL };

	if (argc < 2) {
		print_help(stderr);
		return ERROR_USAGE;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "version")) {
		puts("sepctl " SEPCTL_VERSION);
		return 0;
	}

	bool help =
		!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");

	if (help && argc == 2) {
		print_help(stdout);
		return 0;
	}
	return help ? run_command(2, help_on + 1, error) : run_command(argc - 1, argv + 1, error);
}

static int dispatch_translated(char **argv, GError **error)
{
	g_auto(GStrv) words = sep_syntax_translate(argv, error);
	int count = words ? g_strv_length(words) : 0;
	/* Parsing takes words out of the array that it is given. */
	g_autofree char **copy = g_memdup2(words, (count + 1) * sizeof(*words));

	return words ? dispatch(count, copy, error) : ERROR_USAGE;
}

/*
 * Or a recording could become descriptor 2, and take our messages. Each stand-in fails as the
 * closed descriptor would, and a command does not inherit it.
 */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

int main(int argc, char **argv)
{
	GError *error = NULL;

	fill_standard_descriptors();
	launch_init();
	/* Arguments are taken as UTF-8, and numbers are printed the same everywhere. */
	setlocale(LC_CTYPE, "C.UTF-8");
	rights_init(argv);
	settings_recover();

	int status = argc > 1 && is_sep_syntax(argv[1]) ? dispatch_translated(argv, &error)
							: dispatch(argc, argv, &error);

	return ending_finish(status, error);
}
