#include "cli/judging.h"

#include "base/text.h"
#include "profile/keys.h"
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
		OPTION_CALL("gate", "TOTAL,...", take_patterns, &judging->gate.guarded,
			    "What that guards: elapsed, cpu-time or an event (all)"),
		{ 0 },
	};

	command_add_options(options, NULL, entries);
	judging_add_standards(judging, options);
}

void judging_add_standards(struct judging *judging, struct options *options)
{
	const struct option_entry entries[] = {
		OPTION_FLAG("same-work", &judging->how.same_work,
			    "Compare whole runs, even if they seem to differ in their work"),
		OPTION_TEXT("confidence", "PERCENT", &judging->typed.confidence,
			    "That no verdict at all is false (the bench's, or 95)"),
		OPTION_TEXT("margin", "PERCENT", &judging->typed.margin,
			    "The largest change that 'no change' may hide (the bench's, or 5)"),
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

static bool parse_standards(struct comparing *how, const char *confidence, const char *margin,
			    GError **error)
{
	double sure = 95;

	how->margin = 5;
	if (!parse_percent(confidence, "--confidence", 50, 99.999, &sure, error))
		return false;
	how->risk = 1 - sure / 100;
	return parse_percent(margin, "--margin", 0.1, 100, &how->margin, error);
}

bool judging_check(struct judging *judging, struct demands *demands, GError **error)
{
	int by = COMPARE_BY_FUNCTION, format = COMPARISON_TEXT;

	judging->gate.percent = -1;
	if ((judging->typed.by && !text_to_choice(key_name_from_perf(judging->typed.by), "--by",
						  compared_by_names, &by, error)) ||
	    (judging->typed.format && !text_to_choice(judging->typed.format, "--format",
						      comparison_format_names, &format, error)))
		return false;

	uint64_t limit =
		format == COMPARISON_TEXT || format == COMPARISON_MARKDOWN ? USUAL_LIMIT : 0;

	if ((judging->typed.limit &&
	     !text_to_number(judging->typed.limit, "--limit", 0, UINT32_MAX, &limit, error)) ||
	    !parse_standards(&judging->how, judging->typed.confidence, judging->typed.margin,
			     error) ||
	    !parse_percent(judging->typed.fail_if_slower, "--fail-if-slower", 0, 100000,
			   &judging->gate.percent, error))
		return false;
	if (by == COMPARE_BY_STACK || by == COMPARE_BY_INCLUSIVE)
		demands->needed[CONTENT_STACKS] =
			by == COMPARE_BY_STACK ? "--by stack" : "--by inclusive";
	judging->how.by = by;
	judging->format = format;
	judging->limit = limit;
	return true;
}

void judging_free(struct judging *judging)
{
	g_strfreev(judging->gate.guarded);
}

/* A regression in one version is worth more than doubt about another. */
static bool check_gate(struct judging *judging, const GPtrArray *comparisons, GError **error)
{
	const char *obstacle = NULL;

	for (unsigned i = 0; judging->gate.percent >= 0 && i < comparisons->len; i++) {
		const struct comparison *comparison = comparisons->pdata[i];
		g_autofree char *regression = gate_regression(&judging->gate, comparison);

		judging->too_slow = regression;
		if (regression)
			return fail(error, "'%s' is slower by more than %g%%: %s",
				    comparison_label(comparison, NEW), judging->gate.percent,
				    regression);
		obstacle = obstacle ?: gate_obstacle(&judging->gate, comparison);
	}
	/* A gate that cannot close must not look as if it let the change through. */
	return !obstacle || fail(error, "--fail-if-slower cannot judge: %s", obstacle);
}

int judging_status(const struct judging *judging, GError **error)
{
	if (!*error)
		return 0;

	int code = (*error)->domain == SEP_ERROR ? (*error)->code : ERROR_FAILED;

	if (code != ERROR_USAGE && (!judging->typed.fail_if_slower || judging->too_slow))
		code = ERROR_FAILED;
	else if (code == ERROR_FAILED)
		code = ERROR_UNDECIDED;
	(*error)->domain = SEP_ERROR;
	return (*error)->code = code;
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

static GStrv all_files(const GStrv *versions, unsigned count)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	for (unsigned i = 0; i < count; i++)
		g_strv_builder_addv(builder, (const char **)versions[i]);
	return g_strv_builder_end(builder);
}

/* `all` has the versions' recordings, in order. */
static GPtrArray *compare_with_base(struct comparing how, const struct profile *profile,
				    struct recording *const *all, const GStrv *versions,
				    unsigned count, GError **error)
{
	g_autoptr(GPtrArray) made = g_ptr_array_new_with_free_func((GDestroyNotify)comparison_free);
	unsigned base_count = g_strv_length(versions[0]);

	how.risk /= count - 1;
	for (unsigned i = 1, first = base_count, new_count; i < count; i++, first += new_count) {
		new_count = g_strv_length(versions[i]);

		g_autofree const struct recording **both =
			g_new(const struct recording *, base_count + new_count);

		memcpy(mempcpy(both, all, base_count * sizeof(*all)), all + first,
		       new_count * sizeof(*all));
		g_ptr_array_add(made, compare(profile,
					      &(struct runs){ .recordings = both,
							      .counts = { base_count, new_count } },
					      &how, error));
		if (!made->pdata[i - 1])
			return NULL;
	}
	return g_steal_pointer(&made);
}

GPtrArray *judging_compare_open(const struct judging *judging, const struct inputs *inputs,
				const GStrv *versions, unsigned count, GError **error)
{
	const struct run_bench *bench = &inputs->recordings.items[0]->info.bench;
	struct comparing how = judging->how;

	how.search = &inputs->search;
	how.same_work |= bench->same_work;
	if (!parse_standards(&how,
			     judging->typed.confidence
				     ?: *bench->confidence ? bench->confidence
							   : NULL,
			     judging->typed.margin
				     ?: *bench->margin ? bench->margin
						       : NULL,
			     error))
		return NULL;
	return compare_with_base(how, &inputs->profile, inputs->recordings.items, versions, count,
				 error);
}

GPtrArray *judging_compare(const struct judging *judging, struct inputs *inputs,
			   const GStrv *versions, unsigned count, unsigned needs, GError **error)
{
	g_auto(GStrv) files = all_files(versions, count);

	if (!inputs_open(inputs, files, needs, error))
		return NULL;
	label_versions(judging, inputs, versions, count, needs & INPUTS_SHARED);
	return judging_compare_open(judging, inputs, versions, count, error);
}

bool judging_look(const struct judging *judging, const struct inputs *inputs, const GStrv *versions,
		  unsigned count, bool *settled, GError **error)
{
	g_auto(GStrv) files = all_files(versions, count);
	g_autoptr(GPtrArray) recordings =
		g_ptr_array_new_with_free_func((GDestroyNotify)recording_free);

	for (char **file = files; *file && !*error; file++)
		g_ptr_array_add(recordings, recording_open_without_code(*file, error));

	g_autoptr(GPtrArray) made =
		*error ? NULL
		       : compare_with_base(
				 judging->how, &(struct profile){ .filter = &inputs->filter },
				 (struct recording **)recordings->pdata, versions, count, error);

	*settled = true;
	for (unsigned i = 0; made && i < made->len; i++)
		*settled &= gate_is_settled(&judging->gate, made->pdata[i]);
	return made;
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
	return check_gate(judging, made, error);
}
