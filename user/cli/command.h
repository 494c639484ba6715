/* A command and its options: their tables, parsing and --help. cli/main.c lists the commands. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct command {
	const char *name;
	const char *arguments; /* what follows the options in its usage line, or NULL */
	const char *summary;
	const char *example;
	/* argv[0] is the command's name. Returns the exit status, unless it sets *error. */
	int (*run)(const struct command *command, int argc, char **argv, GError **error);
	bool runs_program; /* its options end at the first argument; the rest is the program's */
};

/* A row of a table of options, made by one of the macros below. An empty row ends the table. */
struct option_entry {
	const char *name;
	char letter; /* of its short form, or 0 */
	const char *value; /* what --help calls its value; NULL if it takes none */

	/* One of these five receives it. Whoever owns a list frees it. */
	bool *flag;
	const char **text; /* the last value given, within argv */
	char ***list; /* every value given, NULL-ended */
	uint64_t *number;
	bool (*take)(const char *option, const char *value, void *data, GError **error);

	void *data; /* for `take` */
	uint64_t least, most; /* of a number */
	bool greedy; /* the words up to the next option are further values */
	bool local; /* it is not passed on to a --host */
	const char *help; /* NULL hides it */
};

/* Any further fields follow the help, by name: `.letter = 'o'`. */
#define OPTION(name_, value_, help_, ...) \
	((struct option_entry){ .name = name_, .value = value_, .help = help_, __VA_ARGS__ })
#define OPTION_FLAG(name, to, help, ...) OPTION(name, NULL, help, .flag = to, __VA_ARGS__)
#define OPTION_TEXT(name, value, to, help, ...) OPTION(name, value, help, .text = to, __VA_ARGS__)
#define OPTION_LIST(name, value, to, help, ...) OPTION(name, value, help, .list = to, __VA_ARGS__)
#define OPTION_NUMBER(name, to, low, high, help, ...) \
	OPTION(name, "N", help, .number = to, .least = low, .most = high, __VA_ARGS__)
#define OPTION_CALL(name, value, function, to, help, ...) \
	OPTION(name, value, help, .take = function, .data = to, __VA_ARGS__)
/* For format_parse. */
#define OPTION_FORMAT(to) OPTION_TEXT("format", "FORMAT", to, "text, csv or json")

/* The options of one command. */
typedef struct options options_t;

/* Begins with the command's own table, which may be NULL. */
struct options *command_options(const struct command *command, const struct option_entry *entries);
void command_free_options(struct options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(options_t, command_free_options)

/* Adds a copy of a table. --help lists it under the title, or if NULL with the command's own. */
void command_add_options(struct options *options, const char *title,
			 const struct option_entry *entries);
/* The same for one row. */
void command_add_option(struct options *options, const char *title, struct option_entry entry);

/* Parses, and leaves the arguments in argv from 1 on. For --help, prints it and exits. */
bool command_parse(struct options *options, int *argc, char ***argv, GError **error);

/* The same, with --host and --sudo. It leaves in `hosts` the command line that they are to run. */
struct hosts;
bool command_parse_with_hosts(struct options *options, struct hosts *hosts, int *argc, char ***argv,
			      GError **error);

/* After parsing: the name of an option that was given, of those under a title; or NULL. */
const char *command_titled_option_given(const struct options *options);

/* After parsing: fails if anything but options was given. */
bool command_no_arguments(char **argv, GError **error);

extern const struct command start_command, stop_command, pause_command, resume_command,
	mark_command, status_command, record_command, heap_command, stat_command, report_command,
	annotate_command, bench_command, compare_command, history_command, top_command,
	html_command, export_command, resolve_command, fetch_command, events_command,
	doctor_command;
