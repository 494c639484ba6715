#include "cli/command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "cli/ending.h"
#include "cli/habits.h"
#include "remote/hosts.h"

/* What getopt_long returns, beside letters. */
enum { ARGUMENT = 1, LONG_FORM = 256 /* plus the index of its row */ };

struct option_row {
	struct option_entry entry;
	const char *title;
	const struct option_habit *habit; /* if the row is one of perf's options */
	bool given;
};

struct options {
	const struct command *command;
	ARRAY(struct option_row) rows;
	GStrvBuilder *remote_words;
	ARRAY(char *) arguments;
	bool help;
};

struct options *command_options(const struct command *command, const struct option_entry *entries)
{
	struct options *options = g_new(struct options, 1);

	*options = (struct options){ .command = command, .remote_words = g_strv_builder_new() };
	g_strv_builder_add(options->remote_words, command->name);
	command_add_options(options, NULL, entries);
	return options;
}

void command_free_options(struct options *options)
{
	array_free(&options->rows);
	array_free(&options->arguments);
	g_strv_builder_unref(options->remote_words);
	g_free(options);
}

void command_add_option(struct options *options, const char *title, struct option_entry entry)
{
	array_push(&options->rows, (struct option_row){ .entry = entry, .title = title });
}

void command_add_options(struct options *options, const char *title,
			 const struct option_entry *entries)
{
	for (const struct option_entry *entry = entries; entry && entry->name; entry++)
		command_add_option(options, title, *entry);
}

static char *synopsis(const struct option_entry *entry)
{
	char letter[] = { '-', entry->letter, ',', ' ', '\0' };

	return g_strconcat(entry->letter ? letter : "", "--", entry->name,
			   entry->value ? "=" : NULL, entry->value, NULL);
}

/* dkms/man-page and the completions read this layout. */
static void print_help(const struct options *options)
{
	const struct command *command = options->command;
	g_autoptr(GString) own = g_string_new(NULL), titled = g_string_new(NULL);
	const char *title = NULL;
	int width = 0;

	for_each(row, &options->rows) {
		g_autofree char *text = synopsis(&row->entry);

		width = MAX(width, row->entry.help ? (int)strlen(text) : 0);
	}
	for_each(row, &options->rows) {
		g_autofree char *text = synopsis(&row->entry);

		if (row->title && g_strcmp0(row->title, title))
			g_string_append_printf(titled, "\n%s\n", title = row->title);
		if (row->entry.help)
			g_string_append_printf(row->title ? titled : own, "  %-*s     %s\n", width,
					       text, row->entry.help);
	}
	printf("Usage:\n  sepctl %s [OPTION…]%s%s\n\n%s\n%s\nOptions:\n%s\nExample:\n  %s\n",
	       command->name, command->arguments ? " " : "", command->arguments ?: "",
	       command->summary, titled->str, own->str, command->example);
}

/* `value` is NULL for an option that takes none. */
static bool take_option(struct options *options, struct option_row *row, bool by_letter,
			const char *value, GError **error)
{
	const struct option_entry *entry = &row->entry;
	g_autofree char *name = g_strconcat("--", entry->name, NULL);
	g_autofree char *word = g_strjoin("=", name, value, NULL);
	char letter[] = { '-', entry->letter, '\0' };

	row->given = true;
	if (!entry->local)
		g_strv_builder_add(options->remote_words, word);
	if (entry->take)
		return entry->take(by_letter ? letter : name, value, entry->data, error);
	if (entry->number)
		return text_to_number(value, name, entry->least, entry->most, entry->number, error);
	if (entry->flag) {
		*entry->flag = true;
	} else if (entry->text) {
		*entry->text = value;
	} else {
		unsigned count = *entry->list ? g_strv_length(*entry->list) : 0;

		*entry->list = g_renew(char *, *entry->list, count + 2);
		(*entry->list)[count] = g_strdup(value);
		(*entry->list)[count + 1] = NULL;
	}
	return true;
}

/* The command's own option that begins `word`, as in "--by=%"; or NULL. */
static struct option_row *own_row(const struct options *options, const char *word)
{
	g_autofree char *name = g_strndup(word + 2, strcspn(word + 2, "= "));

	for_each(row, &options->rows)
		if (!row->habit && !strcmp(row->entry.name, name))
			return row;
	return NULL;
}

static void add_habits(struct options *options)
{
	for (const struct option_habit *habit = option_habits; habit->name; habit++) {
		g_auto(GStrv) commands = g_strsplit(habit->commands ?: "", " ", -1);
		struct option_entry entry = { .name = habit->name,
					      .letter = habit->letter,
					      .value = habit->ours ? strchr(habit->ours, '%')
								   : NULL };

		if (habit->commands
			    ? g_strv_contains((const char **)commands, options->command->name)
			    : own_row(options, habit->ours) != NULL)
			array_push(&options->rows,
				   (struct option_row){ .entry = entry, .habit = habit });
	}
}

static bool take_habit(struct options *options, const struct option_habit *habit, char *value,
		       GError **error)
{
	g_auto(GStrv) words = g_strsplit(habit->ours, " ", -1);
	g_autofree char *item =
		value ? g_strndup(value, strcspn(value, habit->first_item ? "," : "")) : NULL;

	for (char **word = words; *word; word++) {
		if (**word == '%') {
			array_push(&options->arguments, value);
			continue;
		}

		const char *form = strchr(*word, '=');
		g_autoptr(GString) text = g_string_new(form ? form + 1 : NULL);

		g_string_replace(text, "%", item ?: "", 1);
		if (!take_option(options, own_row(options, *word), false,
				 form ? g_intern_string(text->str) : NULL, error))
			return false;
	}
	return true;
}

/* Where perf means something else by a letter, that is the likely cause of a mistake with it. */
static bool advise_on_letter(const struct options *options, char letter, GError **error)
{
	for_each(row, &options->rows) {
		if (!letter || row->entry.letter != letter || !row->habit || !row->habit->advice)
			continue;

		g_autoptr(GError) mistake = g_steal_pointer(error);

		return fail_usage(error, "%s\nperf's -%c means something else: %s.",
				  mistake->message, letter, row->habit->advice);
	}
	return false;
}

/* `code` is getopt's, and `word` is what was typed. */
static bool take_row(struct options *options, struct option_row *row, int code, const char *word,
		     GError **error)
{
	const struct option_habit *habit = row->habit;
	char letter[] = { row->entry.letter, '\0' };
	bool by_letter = g_str_has_prefix(word, "-") && !g_str_has_prefix(word, "--");

	if (habit && habit->advice)
		return fail_usage(error, "perf's -%s%s is not taken: %s.", by_letter ? "" : "-",
				  by_letter ? letter : habit->name, habit->advice);
	if (code == '?')
		return fail_usage(error, "--%s takes no value", row->entry.name);
	return (code == ':' ? fail_usage(error, "Missing argument for %s", word)
		: habit	    ? take_habit(options, habit, optarg, error)
			    : take_option(options, row, by_letter, optarg, error)) ||
	       (by_letter && advise_on_letter(options, *letter, error));
}

/* NULL for an unknown option, and for an abbreviation, whose meaning a new option could change. */
static struct option_row *find_row(const struct options *options, int code, const char *word)
{
	for_each(row, &options->rows)
		if (code == LONG_FORM + (row - options->rows.items))
			return strcspn(word + 2, "=") == strlen(row->entry.name) ? row : NULL;
		else if (code && code == row->entry.letter)
			return row;
	return NULL;
}

static bool parse_words(struct options *options, int *argc, char **argv, GError **error)
{
	g_autofree struct option *names = g_new0(struct option, options->rows.count + 1);
	/* Arguments come in their order, and getopt prints nothing. */
	g_autoptr(GString) letters = g_string_new("-:");
	struct option_row *row = NULL;
	int code;

	for (unsigned i = 0; i < options->rows.count; i++) {
		const struct option_entry *entry = &options->rows.items[i].entry;

		names[i] =
			(struct option){ .name = entry->name,
					 .has_arg = entry->value ? required_argument : no_argument,
					 .val = LONG_FORM + (int)i };
		if (entry->letter)
			g_string_append_printf(letters, "%c%s", entry->letter,
					       entry->value ? ":" : "");
	}
	for (char *word = argv[1];
	     (code = getopt_long(*argc, argv, letters->str, names, NULL)) >= 0;
	     word = argv[optind]) {
		if (code == ARGUMENT && !(row && row->entry.greedy)) {
			array_push(&options->arguments, word);
			if (options->command->runs_program)
				break;
			continue;
		}
		if (code != ARGUMENT)
			row = find_row(options, code == ':' || code == '?' ? optopt : code, word);
		if (!row)
			return fail_usage(error, "Unknown option %s", word);
		if (!take_row(options, row, code, word, error))
			return false;
	}
	while (optind < *argc)
		array_push(&options->arguments, argv[optind++]);
	*argc = 1;
	for_each(argument, &options->arguments)
		argv[(*argc)++] = *argument;
	argv[*argc] = NULL;
	return true;
}

bool command_parse(struct options *options, int *argc, char ***argv, GError **error)
{
	g_autoptr(GError) problem = NULL;

	command_add_option(options, NULL,
			   OPTION_FLAG("help", &options->help, "Show this help", .letter = 'h'));
	add_habits(options);
	if (!parse_words(options, argc, *argv, &problem))
		return fail_usage(error, "%s\nSee '%s --help'.", problem->message, g_get_prgname());
	if (options->help) {
		print_help(options);
		exit(ending_finish(0, NULL));
	}
	if (*argc > 1)
		g_strv_builder_add(options->remote_words, "--");
	g_strv_builder_addv(options->remote_words, (const char **)*argv + 1);
	return true;
}

static bool check_hosts(const struct hosts *hosts, GError **error)
{
	if (hosts->sudo && !hosts->names)
		return fail_usage(
			error, "--sudo goes with --host; on this machine, run `sudo sepctl ...`");
	for (char **name = hosts->names; name && *name; name++) {
		if (!*g_strstrip(*name))
			return fail_usage(error, "--host needs a name");
		for (char **earlier = hosts->names; earlier < name; earlier++)
			if (!strcmp(*earlier, *name))
				return fail_usage(error, "--host %s is given twice", *name);
	}
	return true;
}

bool command_parse_with_hosts(struct options *options, struct hosts *hosts, int *argc, char ***argv,
			      GError **error)
{
	const struct option_entry entries[] = {
		OPTION_LIST("host", "[USER@]HOST", &hosts->names,
			    "Do this on another machine, through ssh; may be repeated",
			    .local = true),
		OPTION_FLAG("sudo", &hosts->sudo, "With --host: use sudo there", .local = true),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
	if (!command_parse(options, argc, argv, error))
		return false;
	hosts->words = g_strv_builder_end(options->remote_words);
	return check_hosts(hosts, error);
}

const char *command_titled_option_given(const struct options *options)
{
	for_each(row, &options->rows)
		if (row->given && row->title)
			return row->entry.name;
	return NULL;
}

bool command_no_arguments(char **argv, GError **error)
{
	return !argv[1] || fail_usage(error, "unexpected argument '%s'\nSee '%s --help'.", argv[1],
				      g_get_prgname());
}
