/* What the commands have in common. cli/main.c lists them. */
#pragma once

#include "base/error.h"

struct command {
	const char *name;
	const char *arguments; /* what follows the options in its usage line */
	const char *summary;
	const char *example;
	/* argv[0] is the command's name. Returns the exit status, unless it sets *error. */
	int (*run)(int argc, char **argv, GError **error);
};

/* A parser with the command's usage, summary and example, and its own options, if any. */
GOptionContext *command_options(const struct command *command, const GOptionEntry *entries);

/* In a word such as -F, -F99 or -gF, the letter of the option that takes a value; or NULL. */
const char *command_short_option(const char *word);

/* Parses, and leaves the other arguments in argv from 1 on, without the first "--". */
bool command_parse(GOptionContext *options, int *argc, char ***argv, GError **error);

/* Adds options whose callbacks are given `data`. --help lists them under the title. */
void command_add_options(GOptionContext *options, const char *name, const char *title,
			 const GOptionEntry *entries, void *data);

/* After parsing: fails if anything but options was given. */
bool command_no_arguments(char **argv, GError **error);

extern const struct command start_command, stop_command, pause_command, resume_command,
	mark_command, status_command, record_command, heap_command, stat_command, report_command,
	annotate_command, bench_command, compare_command, top_command, html_command, export_command,
	resolve_command, fetch_command, events_command, doctor_command;
