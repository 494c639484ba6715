#include <elf.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/inputs.h"
#include "show/account.h"
#include "show/listing/listing.h"
#include "show/text/terminal.h"
#include "system/file.h"

enum { DEFAULT_CONTEXT = 3, MOST_SUGGESTIONS = 5 };

struct request {
	struct inputs inputs;
	struct listing listing;
	enum format format;
	uint64_t limit;
	ARRAY(const struct listed_function *) chosen;
};

/* Names that hold what was typed, in any case, or failing that the heaviest. */
static char *suggestions(const struct annotator *annotator, const char *pattern)
{
	g_autofree char *wanted = g_ascii_strdown(pattern, -1);
	GString *list = g_string_new("");
	unsigned count = 0;

	for (int any = 0; any < 2 && !count; any++) {
		for_each(listed, &annotator->functions) {
			g_autofree char *name = g_ascii_strdown(listed->label, -1);

			if ((any || strstr(name, wanted)) && count++ < MOST_SUGGESTIONS)
				g_string_append_printf(list, "\n  %s", listed->label);
		}
	}
	return g_string_free(list, FALSE);
}

static bool choose(struct request *request, GError **error)
{
	const struct annotator *annotator = request->listing.annotator;
	g_autofree bool *marks = g_new0(bool, annotator->functions.count);
	char **patterns = request->inputs.filter.functions;

	for (char **pattern = patterns; pattern && *pattern; pattern++) {
		if (annotator_mark(annotator, *pattern, marks))
			continue;

		g_autofree char *others = suggestions(annotator, *pattern);

		return fail(error, "no function named '%s' has samples. See `sepctl report`%s%s",
			    *pattern, *others ? ", or try one of:" : ".", others);
	}
	for (uint32_t i = 0; i < annotator->functions.count; i++) {
		const struct listed_function *listed = &annotator->functions.items[i];

		if (patterns ? marks[i]
			     : listed->own_share || annotator_is_sampled(annotator, listed))
			array_push(&request->chosen, listed);
	}
	if (request->limit)
		request->chosen.count = MIN(request->chosen.count, request->limit);
	return request->chosen.count ||
	       fail(error, "%s",
		    inputs_note(&request->inputs, "filter")
			    ?: "no samples fell in a known function; `sepctl report` says why");
}

static void print_opening(struct request *request, struct account *text, GString *out)
{
	const struct profile *profile = &request->inputs.profile;

	if (request->format == FORMAT_TEXT) {
		terminal_page();
		text->lines_left--;
		text->no_gap = true;
		account_print_head(text);
	} else if (request->format == FORMAT_CSV) {
		account_say_notes(profile);
		listing_csv_heading(&request->listing, out);
	} else {
		g_autoptr(json_t) account = account_json(profile);

		listing_json_opening(&request->listing, account, out);
	}
}

static void print(struct request *request)
{
	static void (*const printers[])(struct listing *, const struct annotation *,
					GString *) = { [FORMAT_TEXT] = listing_text,
						       [FORMAT_CSV] = listing_csv,
						       [FORMAT_JSON] = listing_json };
	g_autoptr(GString) out = g_string_new("");
	bool full_names = request->inputs.profile.full_names;
	g_autoptr(labels_t) titles = labels_new(full_names, true);
	g_auto(account_t) account = account_begin(&request->inputs.profile, stdout);

	request->listing.titles = titles;
	request->listing.annotator->shortens_names = request->format == FORMAT_TEXT && !full_names;
	for_each(chosen, &request->chosen)
		labels_add(titles, *chosen,
			   (struct full_name){ (*chosen)->label, (*chosen)->module, (*chosen)->file,
					       (*chosen)->line });
	print_opening(request, &account, out);
	for (uint32_t i = 0; i < request->chosen.count && !ferror(stdout); i++) {
		g_auto(annotation_t) annotation;

		annotation_init(&annotation, request->listing.annotator, request->chosen.items[i]);
		if (i && request->format != FORMAT_CSV)
			g_string_append_c(out, request->format == FORMAT_JSON ? ',' : '\n');
		printers[request->format](&request->listing, &annotation, out);
		format_flush(out, stdout);
	}
	if (request->format == FORMAT_JSON)
		puts("]}");
	if (request->format == FORMAT_TEXT) {
		listing_text_legend(&request->listing, g_string_append_c(out, '\n'));
		format_flush(out, stdout);
		account_print_foot(&account);
	}
}

static bool parse_views(const char *list, unsigned *views, GError **error)
{
	static const char *const names[] = { "source", "assembly", "interleaved", NULL };
	g_auto(GStrv) words = text_split_list(list ?: "source,interleaved");
	int choice;

	for (char **word = words; *word; word++) {
		if (!text_to_choice(*word, "--view", names, &choice, error))
			return false;
		*views |= 1U << choice;
	}
	return *views || fail_usage(error, "--view needs source, assembly or interleaved");
}

static bool parse(struct request *request, int *argc, char ***argv, GError **error)
{
	static const char *const syntaxes[] = { "att", "intel", NULL };
	static const char *const foldings[] = { "show", "fold", NULL };
	const char *libraries = NULL;
	const char *format = NULL, *view = NULL, *syntax = NULL, *context = NULL, *limit = NULL;
	const struct option_entry entries[] = {
		OPTION_TEXT("view", "VIEW,...", &view,
			    "Any of source, assembly and interleaved (source,interleaved)"),
		OPTION_TEXT("syntax", "SYNTAX", &syntax, "att or intel (att)"),
		OPTION_TEXT("context", "N", &context,
			    "In a long function, the lines around each that has samples (3)"),
		OPTION_FLAG("full", &request->listing.full, "Leave nothing out of a long function"),
		OPTION_TEXT(
			"libraries", "CHOICE", &libraries,
			"fold library code under the line that uses it (the default in text), or show it"),
		OPTION_TEXT("limit", "N", &limit, "Only the N heaviest functions (0 for all)"),
		OPTION_FORMAT(&format),
		{ 0 },
	};
	g_autoptr(options_t) options = command_options(&annotate_command, entries);
	uint64_t lines = DEFAULT_CONTEXT;
	int chosen_syntax = SYNTAX_ATT, folds = 0;
	struct filter *filter = &request->inputs.filter;

	inputs_add_options(&request->inputs, options);
	if (!command_parse(options, argc, argv, error) ||
	    !format_parse(format, &request->format, error) ||
	    !parse_views(view, &request->listing.views, error) ||
	    (syntax && !text_to_choice(syntax, "--syntax", syntaxes, &chosen_syntax, error)) ||
	    (libraries && !text_to_choice(libraries, "--libraries", foldings, &folds, error)) ||
	    (context && !text_to_number(context, "--context", 0, 100000, &lines, error)) ||
	    (limit && !text_to_number(limit, "--limit", 0, UINT32_MAX, &request->limit, error)))
		return false;
	filter->fold_libraries =
		libraries ? folds : request->format == FORMAT_TEXT || filter->charge.to;
	request->listing.syntax = chosen_syntax;
	request->listing.context = lines;
	return true;
}

/* As in `annotate main`, which may also be the name of a program in this directory. */
static bool names_function(const char *argument)
{
	AUTO_CLOSE int fd = file_open_regular(argument);
	char magic[SELFMAG];

	if (fd >= 0)
		return file_read_at(fd, magic, SELFMAG, 0) && !memcmp(magic, ELFMAG, SELFMAG);
	return !g_file_test(argument, G_FILE_TEST_EXISTS) && !text_matches("*.sep", argument) &&
	       !text_matches("*perf.data*", argument) && !strchr("-./", *argument);
}

/* Leaves the recordings. */
static void take_functions(struct filter *filter, char **arguments)
{
	char **kept = arguments;

	for (; *arguments; arguments++)
		if (names_function(*arguments))
			take_patterns(NULL, *arguments, &filter->functions, NULL);
		else
			*kept++ = *arguments;
	*kept = NULL;
}

static bool annotate(struct request *request, char **paths, GError **error)
{
	struct inputs *inputs = &request->inputs;

	take_functions(&inputs->filter, paths);
	if (!inputs_open(inputs, paths, INPUTS_LINES | INPUTS_CODE | INPUTS_FUNCTIONS_CHOOSE,
			 error))
		return false;

	g_autoptr(annotator_t) annotator = annotator_new(&inputs->profile, error);

	request->listing.annotator = annotator;
	request->listing.search = &inputs->search;
	if (!annotator || !choose(request, error))
		return false;
	print(request);
	return true;
}

static int run(const struct command *command, int argc, char **argv, GError **error)
{
	struct request request = { 0 };
	bool done = parse(&request, &argc, &argv, error) && annotate(&request, argv + 1, error);

	listing_free(&request.listing);
	array_free(&request.chosen);
	inputs_free(&request.inputs);
	return done ? 0 : ERROR_FAILED;
}

const struct command annotate_command = {
	.name = "annotate",
	.arguments = "[FILE...] [FUNCTION...]",
	.summary = "Show the samples on each source line and instruction of a function, or of all",
	.example = "sepctl annotate --function parse",
	.run = run,
};
