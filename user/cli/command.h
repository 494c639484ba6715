/* A command and its options: their tables, parsing and --help. cli/main.c lists the commands. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct command {
	const char *name;
	const char *arguments; /* what follows the options in its usage line */
	const char *summary;
	const char *example;
	/* argv[0] is the command's name. Returns the exit status, unless it sets *error. */
	int (*run)(int argc, char **argv, GError **error);
	bool runs_program; /* its options end at the first argument; the rest is the program's */
};

/* A row of a table of options. An empty row ends the table. */
struct option_entry {
	const char *name;
	char letter; /* of its short form, or 0 */
	const char *value; /* what --help calls its value; NULL if it takes none */

	/* One of these five receives it. Whoever owns a text or a list frees it. */
	bool *flag;
	char **text; /* the last value given */
	char ***list; /* every value given, NULL-ended */
	uint64_t *number;
	bool (*take)(const char *option, const char *value, void *data, GError **error);

	uint64_t least, most; /* of a number */
	bool greedy; /* the words up to the next option are further values */
	bool local; /* it is not passed on to a --host */
	const char *help; /* NULL hides it */
};

/* The options of one command. */
typedef struct options options_t;

/* Begins with the command's own table, which may be NULL. */
struct options *command_options(const struct command *command, const struct option_entry *entries);
void command_free_options(struct options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(options_t, command_free_options)

/*
 * Adds a copy of a table, whose `take` functions are given `data`. --help lists it under the title,
 * or with the command's own options if that is NULL.
 */
void command_add_options(struct options *options, const char *title,
			 const struct option_entry *entries, void *data);

/* Parses, and leaves the arguments in argv from 1 on. For --help, prints it and exits. */
bool command_parse(struct options *options, int *argc, char ***argv, GError **error);

/* The same, with --host and --sudo. It leaves in `hosts` the command line that they are to run. */
struct hosts;
bool command_parse_with_hosts(struct options *options, struct hosts *hosts, int *argc, char ***argv,
			      GError **error);

/* After parsing: fails if anything but options was given. */
bool command_no_arguments(char **argv, GError **error);

extern const struct command start_command, stop_command, pause_command, resume_command,
	mark_command, status_command, record_command, heap_command, stat_command, report_command,
	annotate_command, bench_command, compare_command, top_command, html_command, export_command,
	resolve_command, fetch_command, events_command, doctor_command;
