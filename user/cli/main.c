#include <fcntl.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/ending.h"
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
	fprintf(out, "\nExample:\n  %s\n\n`sepctl COMMAND --help` lists a command's options.\n",
		start_command.example);
}

static int dispatch(int argc, char **argv, GError **error)
{
	char *help_on[] = { argc > 2 ? argv[2] : NULL, "--help", NULL };

	if (argc < 2) {
		print_help(stderr);
		return ERROR_USAGE;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("sepctl " SEPCTL_VERSION);
		return 0;
	}

	bool help =
		!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");

	if (help && argc == 2) {
		print_help(stdout);
		return 0;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (g_ascii_strcasecmp(argv[1 + help], commands[i]->name))
			continue;

		g_autofree char *name = g_strconcat("sepctl ", commands[i]->name, NULL);

		g_set_prgname(name);
		return help ? commands[i]->run(commands[i], 2, help_on, error)
			    : commands[i]->run(commands[i], argc - 1, argv + 1, error);
	}
	return fail_usage(error, "there is no command '%s'; `sepctl --help` lists them",
			  argv[1 + help]);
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
