#include "show/comparison_text.h"

#include <math.h>

#include "show/account.h"
#include "show/format.h"
#include "show/sheet.h"

/* Rows that could not be tested, and have less than this share, appear only with --limit 0. */
#define SLIGHT 0.005

static struct short_text percent_text(double percent)
{
	struct short_text out;

	if (percent >= 9900)
		g_strlcpy(out.text, "over 100x", sizeof(out.text));
	else
		g_snprintf(out.text, sizeof(out.text), "%+.*f%%", fabs(percent) < 100, percent);
	return out;
}

static char *verdict_text(const struct change *change)
{
	const char *name = verdict_names[change->verdict];

	if (change->unit == UNIT_BYTES && change->verdict >= VERDICT_FASTER)
		name = change->verdict == VERDICT_FASTER ? "less" : "more";
	if (change->remark)
		return g_strdup_printf("%s (%s)", name, change->remark);
	if (change->verdict == VERDICT_NO_CHANGE)
		return g_strdup_printf("%s (up to %.1f%% could be missed)", name,
				       ceil(10 * MAX(-change->low, change->high)) / 10);
	if (change->runs_needed)
		return g_strdup_printf("%s (needs about %s runs)", name,
				       text_count(change->runs_needed).text);
	return g_strdup(name);
}

static void add_change_columns(struct sheet *sheet, bool judged)
{
	sheet_column(sheet, "base", GRID_NUMBER);
	sheet_column(sheet, "new", GRID_NUMBER);
	sheet_column(sheet, "change", GRID_NUMBER);
	if (judged) {
		sheet_column(sheet, "interval", GRID_NUMBER);
		sheet_column(sheet, "verdict", GRID_NAME);
	}
}

static void add_change(struct sheet *sheet, const struct change *change, bool judged)
{
	static const enum style styles[] = { [VERDICT_INCONCLUSIVE] = STYLE_DIM,
					     [VERDICT_NO_CHANGE] = STYLE_PLAIN,
					     [VERDICT_FASTER] = STYLE_GOOD,
					     [VERDICT_SLOWER] = STYLE_HOT };
	enum style style = judged ? styles[change->verdict] : STYLE_PLAIN;
	bool on_both = change->means[BASE] && change->means[NEW];
	g_autofree char *verdict = verdict_text(change);

	for (enum side side = BASE; side < SIDES; side++)
		sheet_cell(sheet, STYLE_PLAIN, "%s",
			   format_weight(change->means[side], change->unit).text);
	sheet_cell(sheet, style, "%s",
		   on_both		 ? percent_text(change->percent).text
		   : change->means[NEW]	 ? "new"
		   : change->means[BASE] ? "gone"
					 : "");
	if (!judged)
		return;
	if (on_both && isfinite(change->low))
		sheet_cell(sheet, STYLE_PLAIN, "%s to %s", percent_text(change->low).text,
			   percent_text(change->high).text);
	else
		sheet_cell(sheet, STYLE_PLAIN, "%s", "");
	sheet_cell(sheet, style, "%s", verdict);
}

static void add_line(struct sheet *sheet, const struct source_line *line)
{
	g_autofree char *file = line->line ? g_path_get_basename(line->file) : NULL;
	g_autofree char *text = g_strdup(line->text ?: "");

	if (line->line)
		sheet_cell(sheet, STYLE_NAME, "%s:%u%s%s", file, line->line, *text ? "  " : "",
			   g_strdelimit(g_strstrip(text), "\t", ' '));
	else
		sheet_cell(sheet, STYLE_PLAIN, "-");
}

static void add_name(struct sheet *sheet, const struct changed_row *row, enum subject subject)
{
	const char *module = row->module ?: "[unknown]";
	g_autofree char *stack = comparison_stack_text(row, " > ");

	if (subject == SUBJECT_STACK)
		sheet_cell(sheet, STYLE_NAME, "%s", stack);
	else if (subject == SUBJECT_MODULE)
		sheet_cell(sheet, STYLE_NAME, "%s", module);
	else if (!row->function)
		sheet_cell(sheet, STYLE_DIM, "unnamed in %s", module);
	else if (row->file)
		sheet_cell(sheet, STYLE_NAME, "%s (%s)", row->function, row->file);
	else
		sheet_cell(sheet, STYLE_NAME, "%s", row->function);
}

static void print_totals(FILE *out, const struct comparison *comparison, bool markdown)
{
	struct sheet *sheet = sheet_new(markdown);
	bool judged = !comparison_obstacle(comparison);

	sheet_column(sheet, "total", GRID_NAME);
	add_change_columns(sheet, judged);
	for_each(total, &comparison->totals) {
		sheet_cell(sheet, STYLE_BOLD, "%s", total->event);
		add_change(sheet, total, judged);
	}
	fputc('\n', out);
	sheet_print(sheet, out);
}

static void print_rows(FILE *out, const struct comparison *comparison, uint32_t column,
		       bool markdown, unsigned limit)
{
	enum subject subject = comparison->how.subject;
	bool judged = !comparison_obstacle(comparison);
	bool has_module = subject == SUBJECT_FUNCTION || subject == SUBJECT_INCLUSIVE;
	g_autofree char *heading = g_strdup_printf("%s (%s)", subject_names[subject],
						   comparison->totals.items[column].event);
	struct sheet *sheet = sheet_new(markdown);
	unsigned hidden = 0;

	sheet_column(sheet, heading, subject == SUBJECT_STACK ? GRID_PATH : GRID_NAME);
	add_change_columns(sheet, judged);
	if (has_module)
		sheet_column(sheet, "module", GRID_PATH);
	if (subject == SUBJECT_LINE) {
		sheet_column(sheet, "base source", GRID_NAME);
		sheet_column(sheet, "new source", GRID_NAME);
	}
	for_each(row, &comparison->rows) {
		if (row->column != column)
			continue;
		if (!comparison_within_limit(comparison, row, limit) ||
		    (limit && row->share < SLIGHT && isnan(row->change.low))) {
			hidden++;
			continue;
		}
		add_name(sheet, row, subject);
		add_change(sheet, &row->change, judged);
		if (has_module)
			sheet_cell(sheet, STYLE_DIM, "%s", row->module ?: "");
		for (enum side side = BASE; subject == SUBJECT_LINE && side < SIDES; side++)
			add_line(sheet, &row->lines[side]);
	}
	fputc('\n', out);
	sheet_print(sheet, out);
	if (hidden)
		fprintf(out, "%s%s more; --limit 0 shows all.\n", markdown ? "\n" : "",
			text_count(hidden).text);
}

static void print_item(FILE *out, const char *label, const char *text, bool markdown, bool as_code)
{
	g_autofree char *safe = markdown ? markdown_text(text, as_code) : text_printable(text);

	fprintf(out, "%s%s%s\n", markdown ? "- " : "", label, safe);
}

static void print_heading(FILE *out, const struct comparison *comparison, bool markdown)
{
	const struct runs *runs = &comparison->runs;

	if (!markdown)
		account_print(out, runs->recordings, runs_count(runs), comparison->how.filter);
	print_item(out, "Base: ", comparison_label(comparison, BASE), markdown, true);
	print_item(out, "New:  ", comparison_label(comparison, NEW), markdown, true);
	fprintf(out, "%sRuns: %u and %u%s", markdown ? "- " : "", runs->counts[BASE],
		runs->counts[NEW], comparison->interleaved ? ", interleaved" : "");
	if (!comparison_obstacle(comparison))
		fprintf(out, "; the intervals hold all together with %.4g%% confidence",
			100 * (1 - comparison->how.risk));
	fputc('\n', out);
}

/* In a terminal the recordings' own notes come first, as in every report. */
static void print_account_as_items(FILE *out, const struct comparison *comparison)
{
	const struct runs *runs = &comparison->runs;
	g_autoptr(json_t) account =
		account_json(runs->recordings, runs_count(runs), comparison->how.filter);
	const json_t *note;
	size_t i;

	print_item(out, "Source: ", json_string_value(json_object_get(account, "source")) ?: "",
		   true, false);
	json_array_foreach(json_object_get(account, "notes"), i, note)
		print_item(out, "", json_string_value(json_object_get(note, "text")) ?: "", true,
			   false);
}

void comparison_print_text(FILE *out, const struct comparison *comparison, bool markdown,
			   unsigned limit)
{
	print_heading(out, comparison, markdown);
	print_totals(out, comparison, markdown);
	for (uint32_t column = 0; column < comparison->matches.columns.count; column++)
		if (comparison->matches.columns.items[column].total.weight)
			print_rows(out, comparison, column, markdown, limit);
	if (comparison->notes.count || markdown)
		fputc('\n', out);
	for_each(note, &comparison->notes)
		print_item(out, "", note->text, markdown, false);
	if (markdown)
		print_account_as_items(out, comparison);
}
