#include "show/comparison.h"

#include <math.h>

#include "show/account.h"
#include "show/text/format.h"
#include "store/command_line.h"

const char *const comparison_format_names[] = { "text", "markdown", "csv", "json", NULL };

static const char *const side_names[SIDES] = { "base", "new" };

const char *comparison_label(const struct comparison *comparison, enum side side)
{
	const struct recording *first =
		comparison->runs.recordings[runs_first(&comparison->runs, side)];

	return *recording_command(first) ? recording_command(first) : first->path;
}

bool comparison_within_limit(const struct comparison *comparison, const struct changed_row *row,
			     unsigned limit)
{
	return !limit || row - comparison->rows.items < limit ||
	       (row - limit)->column != row->column;
}

char *comparison_stack_text(const struct changed_row *row, const char *separator)
{
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < row->depth; i++)
		g_string_append_printf(text, "%s%s", i ? separator : "", row->stack[i] ?: "?");
	return g_string_free(text, FALSE);
}

static json_t *text_or_null(const char *text)
{
	return text ? json_text(text) : json_null();
}

static json_t *real_or_null(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

static json_t *count_or_null(uint32_t count)
{
	return count ? json_integer(count) : json_null();
}

static json_t *change_json(const struct change *change)
{
	return json_pack(
		"{so ss so so so so so ss so so}", "event", json_text(change->event), "unit",
		unit_names[change->unit], "base", real_or_null(change->means[BASE]), "new",
		real_or_null(change->means[NEW]), "change_percent", real_or_null(change->percent),
		"low", real_or_null(change->low), "high", real_or_null(change->high), "verdict",
		verdict_names[change->verdict], "runs_needed", count_or_null(change->runs_needed),
		"remark", text_or_null(change->remark));
}

static json_t *line_json(const struct source_line *line)
{
	if (!line->line)
		return json_null();
	return json_pack("{so si so}", "file", json_text(line->file), "line", line->line, "text",
			 text_or_null(line->text));
}

static json_t *row_json(const struct changed_row *row, enum compared_by by)
{
	const struct source_line *latest = &row->lines[row->lines[NEW].line ? NEW : BASE];
	json_t *object = json_pack("{so so so}", "function", text_or_null(row->function), "module",
				   text_or_null(row->module), "file",
				   text_or_null(latest->file ?: row->file));

	if (by == COMPARE_BY_LINE)
		json_object_update_new(object,
				       json_pack("{so so so}", "line", count_or_null(latest->line),
						 "base_line", line_json(&row->lines[BASE]),
						 "new_line", line_json(&row->lines[NEW])));
	if (by == COMPARE_BY_STACK) {
		json_t *stack = json_array();

		for (unsigned i = 0; i < row->depth; i++)
			json_array_append_new(stack, text_or_null(row->stack[i]));
		json_object_set_new(object, "stack", stack);
	}
	json_object_update_new(object, change_json(&row->change));
	return object;
}

static json_t *side_json(const struct comparison *comparison, enum side side)
{
	unsigned first = runs_first(&comparison->runs, side);
	json_t *runs = json_array();

	for (unsigned i = first; i < first + comparison->runs.counts[side]; i++) {
		const struct recording *recording = comparison->runs.recordings[i];
		json_t *totals = json_array();

		for_each(total, &comparison->totals)
			json_array_append_new(totals, real_or_null(total->runs[i]));
		json_array_append_new(
			runs, json_pack("{so so so}", "file", json_text(recording->path), "totals",
					totals, "conditions",
					conditions_json(&comparison->conditions[i], recording)));
	}
	return json_pack("{so so}", "command", json_text(comparison_label(comparison, side)),
			 "runs", runs);
}

json_t *comparison_json(const struct comparison *comparison, unsigned limit)
{
	json_t *object = account_json(&comparison->profile);
	json_t *totals = json_array(), *rows = json_array(), *warnings = json_array();

	for_each(total, &comparison->totals)
		json_array_append_new(totals, change_json(total));
	for_each(row, &comparison->rows)
		if (comparison_within_limit(comparison, row, limit))
			json_array_append_new(rows, row_json(row, comparison->how.by));
	for_each(note, &comparison->notes)
		json_array_append_new(warnings, json_pack("{ss so}", "topic", note->topic, "text",
							  json_text(note->text)));
	for (enum side side = BASE; side < SIDES; side++)
		json_object_set_new(object, side_names[side], side_json(comparison, side));
	json_object_update_new(
		object, json_pack("{sb ss sf sf so so so}", "interleaved", comparison->interleaved,
				  "test", comparison->paired ? "paired" : "welch",
				  "confidence_percent", 100 * (1 - comparison->how.risk),
				  "margin_percent", comparison->how.margin, "warnings", warnings,
				  "totals", totals, "rows", rows));
	return object;
}

static void print_json(FILE *out, struct comparison *const *comparisons, unsigned count,
		       unsigned limit)
{
	g_autoptr(json_t) object = comparison_json(comparisons[0], limit);
	json_t *others = json_array();

	for (unsigned i = 1; i < count; i++)
		json_array_append_new(others, comparison_json(comparisons[i], limit));
	json_object_set_new(object, "others", others);
	json_dumpf(object, out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
	fputc('\n', out);
}

static void csv_number(struct row_writer *writer, bool known, double value)
{
	row_figure(writer, NULL, known, "%.15g", round(value * 1000) / 1000);
}

static void print_csv_row(FILE *out, const struct comparison *comparison, const char *kind,
			  const struct changed_row *row)
{
	const struct change *change = &row->change;
	g_autoptr(GString) line = g_string_new(NULL);
	struct row_writer writer = { .out = line, .form = ROW_CSV };
	g_autofree char *stack = comparison_stack_text(row, ";");
	const char *texts[] = { comparison_label(comparison, NEW),
				kind,
				change->event,
				row->module,
				row->function,
				stack,
				row->lines[NEW].file ?: row->lines[BASE].file ?: row->file };
	double figures[] = { change->means[BASE], change->means[NEW], change->percent, change->low,
			     change->high };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		row_text(&writer, NULL, texts[i]);
	for (enum side side = BASE; side < SIDES; side++)
		csv_number(&writer, row->lines[side].line, row->lines[side].line);
	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++)
		csv_number(&writer, isfinite(figures[i]), figures[i]);
	row_text(&writer, NULL, verdict_names[change->verdict]);
	csv_number(&writer, change->runs_needed, change->runs_needed);
	row_text(&writer, NULL, change->remark);
	fprintf(out, "%s\n", line->str);
}

static void print_csv(FILE *out, const struct comparison *comparison, unsigned limit)
{
	account_say_notes(&comparison->profile);
	for_each(note, &comparison->notes)
		say("%s", note->text);
	for_each(total, &comparison->totals)
		print_csv_row(out, comparison, "total", &(struct changed_row){ .change = *total });
	for_each(row, &comparison->rows)
		if (comparison_within_limit(comparison, row, limit))
			print_csv_row(out, comparison, compared_by_names[comparison->how.by], row);
}

void comparisons_print(FILE *out, struct comparison *const *comparisons, unsigned count,
		       enum comparison_format format, unsigned limit)
{
	if (format == COMPARISON_JSON) {
		print_json(out, comparisons, count, limit);
		return;
	}
	if (format == COMPARISON_CSV)
		fputs("command,kind,event,module,function,stack,file,base_line,new_line,base,new,"
		      "change_percent,low,high,verdict,runs_needed,remark\n",
		      out);
	for (unsigned i = 0; i < count; i++) {
		if (format == COMPARISON_CSV) {
			print_csv(out, comparisons[i], limit);
			continue;
		}
		if (i)
			fputc('\n', out);
		comparison_print_text(out, comparisons[i], format == COMPARISON_MARKDOWN, limit);
	}
}
