#include "cli/judging.h"

#include "base/text.h"
#include "store/command_line.h"
#include "store/writer.h"

enum { USUAL_LIMIT = 20 };

void judging_add_options(struct judging *judging, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_TEXT(
			"by", "WHAT", &judging->typed.by,
			"Compare each function (the default), line, stack or module; or 'inclusive' of callees"),
		OPTION_TEXT("format", "FORMAT", &judging->typed.format,
			    "text, markdown, csv or json"),
		OPTION_TEXT("limit", "N", &judging->typed.limit,
			    "Show this many rows; 0 for all (20, or all in CSV and JSON)"),
		OPTION_TEXT(
			"fail-if-slower", "PERCENT", &judging->typed.fail_if_slower,
			"Exit with 1 if the total, or a function that matters, is slower by more than this"),
		OPTION_TEXT("confidence", "PERCENT", &judging->typed.confidence,
			    "That no verdict at all is false (95)"),
		OPTION_TEXT("margin", "PERCENT", &judging->typed.margin,
			    "The largest change that 'no change' may hide (5)"),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
}

/* Leaves *percent as it is if nothing was typed. */
static bool parse_percent(const char *text, const char *option, double low, double high,
			  double *percent, GError **error)
{
	return !text || text_to_percent(text, option, low, high, percent, error);
}

bool judging_check(struct judging *judging, struct demands *demands, GError **error)
{
	int by = COMPARE_BY_FUNCTION, format = COMPARISON_TEXT;
	double confidence = 95;

	judging->how.margin = 5;
	judging->fail_if_slower = -1;
	if ((judging->typed.by &&
	     !text_to_choice(judging->typed.by, "--by", compared_by_names, &by, error)) ||
	    (judging->typed.format && !text_to_choice(judging->typed.format, "--format",
						      comparison_format_names, &format, error)))
		return false;

	uint64_t limit =
		format == COMPARISON_TEXT || format == COMPARISON_MARKDOWN ? USUAL_LIMIT : 0;

	if ((judging->typed.limit &&
	     !text_to_number(judging->typed.limit, "--limit", 0, UINT32_MAX, &limit, error)) ||
	    !parse_percent(judging->typed.confidence, "--confidence", 50, 99.999, &confidence,
			   error) ||
	    !parse_percent(judging->typed.margin, "--margin", 0.1, 100, &judging->how.margin,
			   error) ||
	    !parse_percent(judging->typed.fail_if_slower, "--fail-if-slower", 0, 100000,
			   &judging->fail_if_slower, error))
		return false;
	if (by == COMPARE_BY_STACK || by == COMPARE_BY_INCLUSIVE)
		demands->needed[CONTENT_STACKS] =
			by == COMPARE_BY_STACK ? "--by stack" : "--by inclusive";
	judging->how.by = by;
	judging->how.risk = 1 - confidence / 100;
	judging->format = format;
	judging->limit = limit;
	return true;
}

static bool check_regression(const struct comparison *comparison, double percent, GError **error)
{
	const char *obstacle = comparison_obstacle(comparison);
	g_autofree char *regression = comparison_regression(comparison, percent);

	/* A gate that cannot close must not look as if it let the change through. */
	if (obstacle)
		return fail(error, "--fail-if-slower cannot judge: %s", obstacle);
	if (regression)
		return fail(error, "'%s' is slower by more than %g%%: %s",
			    comparison_label(comparison, NEW), percent, regression);
	return true;
}

/* Versions that differ only in arguments that were left out are told apart by their numbers. */
static void label_versions(const struct judging *judging, const struct inputs *inputs,
			   const GStrv *versions, unsigned count, bool shared)
{
	struct recording **run = inputs->recordings.items;

	for (unsigned i = 0; i < count; i++) {
		for (char **file = versions[i]; *file; file++, run++) {
			if (judging->commands && (!shared || inputs->arguments))
				recording_set_command(*run, judging->commands[i]);
			if (!command_lacks_arguments(recording_command(*run)))
				continue;

			g_autofree char *label =
				g_strdup_printf("%s (%u)", recording_command(*run), i + 1);

			recording_set_command(*run, label);
		}
	}
}

GPtrArray *judging_compare(const struct judging *judging, struct inputs *inputs,
			   const GStrv *versions, unsigned count, unsigned needs, GError **error)
{
	g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func((GDestroyNotify)comparison_free);
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	struct comparing how = judging->how;

	how.search = &inputs->search;
	how.risk /= count - 1;
	for (unsigned i = 0; i < count; i++)
		g_strv_builder_addv(builder, (const char **)versions[i]);

	g_auto(GStrv) files = g_strv_builder_end(builder);
	unsigned base_count = g_strv_length(versions[0]);

	if (!inputs_open(inputs, files, needs, error))
		return NULL;
	label_versions(judging, inputs, versions, count, needs & INPUTS_SHARED);
	for (unsigned i = 1, first = base_count, new_count; i < count; i++, first += new_count) {
		new_count = g_strv_length(versions[i]);

		struct recording **all = inputs->recordings.items;
		g_autofree const struct recording **both =
			g_new(const struct recording *, base_count + new_count);

		memcpy(mempcpy(both, all, base_count * sizeof(*all)), all + first,
		       new_count * sizeof(*all));
		g_ptr_array_add(made, compare(&inputs->profile,
					      &(struct runs){ .recordings = both,
							      .counts = { base_count, new_count } },
					      &how, error));
		if (!made->pdata[i - 1])
			return NULL;
	}
	return g_steal_pointer(&made);
}

bool judging_run(struct judging *judging, struct inputs *inputs, const GStrv *versions,
		 unsigned count, GError **error)
{
	unsigned needs =
		INPUTS_LINES | (judging->format == COMPARISON_MARKDOWN ? INPUTS_SHARED : 0);
	g_autoptr(GPtrArray) made = judging_compare(judging, inputs, versions, count, needs, error);

	if (!made)
		return false;
	comparisons_print(stdout, (struct comparison **)made->pdata, made->len, judging->format,
			  judging->limit);
	fflush(stdout);
	for (unsigned i = 0; judging->fail_if_slower >= 0 && i < made->len; i++)
		if (!check_regression(made->pdata[i], judging->fail_if_slower, error))
			return false;
	return true;
}
