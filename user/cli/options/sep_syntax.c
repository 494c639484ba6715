#include "cli/options/sep_syntax.h"

#include <string.h>

/* sep samples for this long when it is given neither a duration nor a program. */
#define DEFAULT_SECONDS "20"

/* clang-format off */
enum option { START, STOP, PAUSE, RESUME, LIST, VERSION, HELP, PAUSED, BACKGROUND,
	      EVENTS, OUTPUT, DURATION, DELAY, PROGRAM, ARGUMENTS, OPTIONS };

static const struct {
	const char *names[3];
	const char *command;
} options[OPTIONS] = {
	[START] = { { "start" }, "record" },		[STOP] = { { "stop" }, "stop" },
	[PAUSE] = { { "pause" }, "pause" },		[RESUME] = { { "resume" }, "resume" },
	[LIST] = { { "el", "event-list" }, "events" },	[VERSION] = { { "version" }, "--version" },
	[HELP] = { { "help" }, "--help" },		[PAUSED] = { { "sp", "start-paused" } },
	[BACKGROUND] = { { "nb", "non-blocking" } },	[EVENTS] = { { "ec", "event-config" } },
	[OUTPUT] = { { "out", "output-file" } },	[DURATION] = { { "d", "duration" } },
	[DELAY] = { { "sd", "sampling-delay" } },	[PROGRAM] = { { "app" } },
	[ARGUMENTS] = { { "args" } },
};
/* clang-format on */

bool is_sep_syntax(const char *first)
{
	return first[0] == '-' && first[1] && first[1] != '-' && strcmp(first, "-h") != 0;
}

static enum option option_named(const char *word)
{
	g_autofree char *name = g_ascii_strdown(word + (*word == '-'), -1);
	enum option option = 0;

	while (option < OPTIONS && (*word != '-' || !g_strv_contains(options[option].names, name)))
		option++;
	return option;
}

/* A list of events may be spread over several words, and so may a program's arguments. */
static bool read_options(char **argv, GPtrArray *values[OPTIONS], GError **error)
{
	for (argv++; *argv;) {
		enum option option = option_named(*argv);
		const char *word = *argv++;

		if (option == OPTIONS)
			return fail_usage(
				error,
				"sepctl has nothing for sep's %s; leave it out, or see `sepctl --help`",
				word);
		values[option] = values[option] ?: g_ptr_array_new_null_terminated(0, NULL, TRUE);
		if (option >= EVENTS && !*argv)
			return fail_usage(error, "%s needs a value", word);
		if (option >= EVENTS)
			g_ptr_array_add(values[option], *argv++);
		while (*argv && (option == ARGUMENTS
					 ? option_named(*argv) == OPTIONS
					 : (option == EVENTS || option == LIST) && **argv != '-'))
			g_ptr_array_add(values[option], *argv++);
	}
	return true;
}

static const char *last_of(const GPtrArray *values, const char *otherwise)
{
	return values ? values->pdata[values->len - 1] : otherwise;
}

static bool is_zero(const char *number)
{
	return !number[strspn(number, "0.")];
}

static bool add_program(GStrvBuilder *words, GPtrArray *values[OPTIONS], GError **error)
{
	g_autofree char *line =
		values[ARGUMENTS] ? g_strjoinv(" ", (char **)values[ARGUMENTS]->pdata) : NULL;
	g_auto(GStrv) arguments = NULL;

	g_strv_builder_add_many(words, "--", last_of(values[PROGRAM], NULL), NULL);
	if (!line || !*g_strstrip(line))
		return true;
	if (!g_shell_parse_argv(line, NULL, &arguments, NULL))
		return fail_usage(error, "a quote in -args is not closed");
	g_strv_builder_addv(words, (const char **)arguments);
	return true;
}

static bool add_start(GStrvBuilder *words, GPtrArray *values[OPTIONS], GError **error)
{
	const char *duration = last_of(values[DURATION], values[PROGRAM] ? "0" : DEFAULT_SECONDS);
	const char *name = last_of(values[OUTPUT], "");
	g_autofree char *events =
		values[EVENTS] ? g_strjoinv(",", (char **)values[EVENTS]->pdata) : NULL;
	g_autofree char *output =
		g_strconcat(name, g_str_has_suffix(name, ".sep") ? "" : ".sep", NULL);

	if (values[PROGRAM] ? values[BACKGROUND] : values[ARGUMENTS])
		return fail_usage(error,
				  values[PROGRAM]
					  ? "-nb cannot go with -app; end the line with & instead"
					  : "-args needs -app");
	g_strv_builder_add_many(words, values[BACKGROUND] ? "start" : "record", "-a",
				events ? "-e" : "--preset", events ?: "hotspots", NULL);
	if (*name)
		g_strv_builder_add_many(words, "--force", "-o", output, NULL);
	if (!is_zero(duration))
		g_strv_builder_add_many(words, "-d", duration, NULL);
	if (!is_zero(last_of(values[DELAY], "0")))
		g_strv_builder_add_many(words, "--delay", last_of(values[DELAY], NULL), NULL);
	if (values[PAUSED])
		g_strv_builder_add(words, "--paused");
	return !values[PROGRAM] || add_program(words, values, error);
}

static bool add_command(GStrvBuilder *words, GPtrArray *values[OPTIONS], GError **error)
{
	enum option command = OPTIONS;

	for (enum option option = 0; option < OPTIONS; option++) {
		if (values[option] && command != OPTIONS &&
		    (command != START || options[option].command))
			return fail_usage(error, "-%s cannot go with -%s", options[option].names[0],
					  options[command].names[0]);
		if (values[option] && options[option].command)
			command = option;
	}
	if (command == OPTIONS)
		return fail_usage(
			error,
			"give a command first, such as record or -start; `sepctl --help` lists them");
	if (command == START)
		return add_start(words, values, error);
	g_strv_builder_add(words, options[command].command);
	for (unsigned i = 0; i < values[command]->len; i++)
		g_strv_builder_add(words, values[command]->pdata[i]);
	return true;
}

GStrv sep_syntax_translate(char **argv, GError **error)
{
	g_autoptr(GStrvBuilder) words = g_strv_builder_new();
	GPtrArray *values[OPTIONS] = { 0 };

	g_strv_builder_add(words, *argv);

	bool translated = read_options(argv, values, error) && add_command(words, values, error);

	for (enum option option = 0; option < OPTIONS; option++)
		g_clear_pointer(&values[option], g_ptr_array_unref);
	return translated ? g_strv_builder_end(words) : NULL;
}
