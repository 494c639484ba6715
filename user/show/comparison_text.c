#include "show/comparison.h"

#include <math.h>

#include "show/account.h"
#include "show/text/format.h"
#include "show/text/sheet.h"

/* Rows that could not be tested, and have less than this share, appear only with --limit 0. */
#define SLIGHT 0.005

/* A narrower terminal gets brief verdicts, and sources and remarks beneath the table. */
enum { ROOMY = 130, ROOMY_FOR_LINES = 200 };

struct page {
	FILE *out;
	const struct comparison *comparison;
	unsigned limit;
	bool markdown, judged, brief;
};

static struct short_text percent_text(double percent)
{
	struct short_text out;

	if (percent >= 9900)
		g_strlcpy(out.text, "over 100x", sizeof(out.text));
	else
		g_snprintf(out.text, sizeof(out.text), "%+.*f%%", fabs(percent) < 99.95, percent);
	return out;
}

static const char *change_word(const struct change *change)
{
	if (change->means[BASE] && change->means[NEW])
		return NULL;
	return change->means[NEW] ? "new" : change->means[BASE] ? "gone" : "";
}

static char *verdict_text(const struct change *change, bool brief)
{
	GString *text = g_string_new(verdict_names[change->verdict]);

	if (change->unit == UNIT_BYTES && change->verdict >= VERDICT_FASTER)
		g_string_assign(text, change->verdict == VERDICT_FASTER ? "less" : "more");
	if (change->verdict == VERDICT_NO_CHANGE)
		g_string_append_printf(text,
				       brief ? " (<%.1f%%)" : " (up to %.1f%% could be missed)",
				       ceil(10 * MAX(-change->low, change->high)) / 10);
	if (change->runs_needed)
		g_string_append_printf(text, brief ? " (~%s)" : " (needs about %s runs)",
				       text_count(change->runs_needed).text);
	if (change->remark && !brief)
		g_string_append_printf(text, " (%s)", change->remark);
	return g_string_free(text, FALSE);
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

static void add_change(struct sheet *sheet, const struct change *change, const struct page *page)
{
	static const enum style styles[] = { [VERDICT_INCONCLUSIVE] = STYLE_DIM,
					     [VERDICT_NO_CHANGE] = STYLE_PLAIN,
					     [VERDICT_FASTER] = STYLE_GOOD,
					     [VERDICT_SLOWER] = STYLE_HOT };
	enum style style = page->judged ? styles[change->verdict] : STYLE_PLAIN;
	g_autofree char *verdict = verdict_text(change, page->brief);

	for (enum side side = BASE; side < SIDES; side++)
		sheet_cell(sheet, STYLE_PLAIN, "%s",
			   format_weight(change->means[side], change->unit).text);
	sheet_cell(sheet, style, "%s", change_word(change) ?: percent_text(change->percent).text);
	if (!page->judged)
		return;
	if (!change_word(change) && isfinite(change->low))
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

static void add_name(struct sheet *sheet, const struct changed_row *row, enum compared_by by)
{
	const char *module = row->module ?: "[unknown]";
	g_autofree char *stack = comparison_stack_text(row, " > ");

	if (by == COMPARE_BY_STACK)
		sheet_cell(sheet, STYLE_NAME, "%s", stack);
	else if (by == COMPARE_BY_MODULE)
		sheet_cell(sheet, STYLE_NAME, "%s", module);
	else if (!row->function)
		sheet_cell(sheet, STYLE_DIM, "unnamed in %s", module);
	else if (row->file)
		sheet_cell(sheet, STYLE_NAME, "%s (%s)", row->function, row->file);
	else
		sheet_cell(sheet, STYLE_NAME, "%s", row->function);
}

static void print_totals(const struct page *page)
{
	struct sheet *sheet = sheet_new(page->markdown);

	sheet_column(sheet, "total", GRID_NAME);
	add_change_columns(sheet, page->judged);
	for_each(total, &page->comparison->totals) {
		sheet_cell(sheet, STYLE_BOLD, "%s", total->event);
		add_change(sheet, total, page);
	}
	fputc('\n', page->out);
	sheet_print(sheet, page->out);
}

static bool is_shown(const struct page *page, const struct changed_row *row, uint32_t column)
{
	return row->column == column &&
	       comparison_within_limit(page->comparison, row, page->limit) &&
	       !(page->limit && row->share < SLIGHT && isnan(row->change.low));
}

static void add_source_columns(struct sheet *sheet)
{
	sheet_column(sheet, "base source", GRID_NAME);
	sheet_column(sheet, "new source", GRID_NAME);
}

static void print_sources(const struct page *page, uint32_t column)
{
	struct sheet *sheet = sheet_new(false);

	sheet_column(sheet, "change", GRID_NUMBER);
	add_source_columns(sheet);
	for_each(row, &page->comparison->rows) {
		if (!is_shown(page, row, column) ||
		    !(row->lines[BASE].line || row->lines[NEW].line))
			continue;
		sheet_cell(sheet, STYLE_PLAIN, "%s",
			   change_word(&row->change) ?: percent_text(row->change.percent).text);
		for (enum side side = BASE; side < SIDES; side++)
			add_line(sheet, &row->lines[side]);
	}
	fputc('\n', page->out);
	sheet_print(sheet, page->out);
}

static void print_remarks(const struct page *page, uint32_t column)
{
	for_each(row, &page->comparison->rows) {
		if (!is_shown(page, row, column) || !row->change.remark || isnan(row->change.low))
			continue;

		g_autofree char *text =
			g_strconcat(row->function ?: row->module ?: "?", ": ", row->change.remark, NULL);
		g_autofree char *safe = text_printable(text);

		fprintf(page->out, "%s\n", safe);
	}
}

static void print_rows(const struct page *page, uint32_t column)
{
	const struct comparison *comparison = page->comparison;
	enum compared_by by = comparison->how.by;
	bool has_module = !page->brief && (by == COMPARE_BY_FUNCTION || by == COMPARE_BY_INCLUSIVE);
	bool has_sources = !page->brief && by == COMPARE_BY_LINE;
	g_autofree char *heading =
		comparison->matches.columns.count == 1
			? g_strdup(compared_by_names[by])
			: g_strdup_printf("%s (%s)", compared_by_names[by],
					  comparison->totals.items[column].event);
	struct sheet *sheet = sheet_new(page->markdown);
	unsigned hidden = 0;

	sheet_column(sheet, heading, by == COMPARE_BY_STACK ? GRID_PATH : GRID_NAME);
	add_change_columns(sheet, page->judged);
	if (has_module)
		sheet_column(sheet, "module", GRID_PATH);
	if (has_sources)
		add_source_columns(sheet);
	for_each(row, &comparison->rows) {
		if (!is_shown(page, row, column)) {
			hidden += row->column == column;
			continue;
		}
		add_name(sheet, row, by);
		add_change(sheet, &row->change, page);
		if (has_module)
			sheet_cell(sheet, STYLE_DIM, "%s", row->module ?: "");
		for (enum side side = BASE; has_sources && side < SIDES; side++)
			add_line(sheet, &row->lines[side]);
	}
	fputc('\n', page->out);
	sheet_print(sheet, page->out);
	if (hidden)
		fprintf(page->out, "%s%s more; --limit 0 shows all.\n", page->markdown ? "\n" : "",
			text_count(hidden).text);
	if (page->brief)
		print_remarks(page, column);
	if (page->brief && by == COMPARE_BY_LINE)
		print_sources(page, column);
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
		account_print(out, &comparison->profile);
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
	g_autoptr(json_t) account = account_json(&comparison->profile);
	const json_t *note;
	size_t i;

	print_item(out, "Source: ", json_member_text(account, "source"), true, false);
	json_array_foreach(json_object_get(account, "notes"), i, note)
		print_item(out, "", json_member_text(note, "text"), true, false);
}

void comparison_print_text(FILE *out, const struct comparison *comparison, bool markdown,
			   unsigned limit)
{
	unsigned width = markdown ? 0 : terminal_width();
	unsigned needed = comparison->how.by == COMPARE_BY_LINE ? ROOMY_FOR_LINES : ROOMY;
	struct page page = { .out = out,
			     .comparison = comparison,
			     .limit = limit,
			     .markdown = markdown,
			     .judged = !comparison_obstacle(comparison),
			     .brief = width && width < needed };

	print_heading(out, comparison, markdown);
	if (page.brief && page.judged)
		fputs("(<N%): a change this large could be missed. (~N): runs that would settle it.\n",
		      out);
	print_totals(&page);
	for (uint32_t column = 0; column < comparison->matches.columns.count; column++)
		if (comparison->matches.columns.items[column].total.weight)
			print_rows(&page, column);
	if (comparison->notes.count || markdown)
		fputc('\n', out);
	for_each(note, &comparison->notes)
		print_item(out, "", note->text, markdown, false);
	if (markdown)
		print_account_as_items(out, comparison);
}
