#include "show/comparison.h"

#include <math.h>

#include "profile/benchmarks.h"
#include "show/account.h"
#include "show/labels.h"
#include "show/text/format.h"
#include "show/text/grid.h"
#include "store/command_line.h"

/* Rows that could not be tested, and have less than this share, appear only with --limit 0. */
#define SLIGHT 0.005

/* A narrower terminal gets brief verdicts, and sources and remarks beneath the table. */
enum { ROOMY = 130, ROOMY_FOR_LINES = 200 };

struct page {
	FILE *out;
	const struct comparison *comparison;
	unsigned limit;
	bool markdown, judged, brief;
	struct labels *labels; /* of the table that is being printed */
};

const char *const comparison_format_names[] = { "text", "markdown", "csv", "json", NULL };

static const char *const side_names[SIDES] = { "base", "new" };

const char *comparison_label(const struct comparison *comparison, enum side side)
{
	const struct recording *first =
		comparison->runs.recordings[runs_first(&comparison->runs, side)];

	return *recording_command(first) ? recording_command(first) : first->path;
}

/* Whether a row is among the first `limit` of its event. */
static bool within_limit(const struct comparison *comparison, const struct changed_row *row,
			 unsigned limit)
{
	return row->change.is_measured && (!limit || row - comparison->rows.items < limit ||
					   (row - limit)->column != row->column);
}

/* In full, if `labels` is NULL. */
static char *stack_text(const struct changed_row *row, struct labels *labels)
{
	GString *text = g_string_new(NULL);

	for (unsigned i = 0; i < row->depth; i++)
		g_string_append_printf(
			text, "%s%s", i ? ";" : "",
			(labels ? label_of(labels, &row->stack[i]) : row->stack[i].name) ?: "?");
	return g_string_free(text, FALSE);
}

static json_t *count_or_null(uint32_t count)
{
	return count ? json_integer(count) : json_null();
}

static json_t *change_json(const struct change *change)
{
	return json_pack("{so* so ss so so so so so ss so so}", "benchmark",
			 change->benchmark ? json_text(change->benchmark) : NULL, "event",
			 json_text(change->event), "unit", unit_names[change->unit], "base",
			 json_real_or_null(change->means[BASE]), "new",
			 json_real_or_null(change->means[NEW]), "change_percent",
			 json_real_or_null(change->percent), "low", json_real_or_null(change->low),
			 "high", json_real_or_null(change->high), "verdict",
			 verdict_names[change->verdict], "runs_needed",
			 count_or_null(change->runs_needed), "remark",
			 json_text_or_null(change->remark));
}

static json_t *line_json(const struct source_line *line)
{
	if (!line->line)
		return json_null();
	return json_pack("{so si so}", "file", json_text(line->file), "line", line->line, "text",
			 json_text_or_null(line->text));
}

static json_t *row_json(const struct changed_row *row, enum compared_by by)
{
	const struct source_line *latest = &row->lines[row->lines[NEW].line ? NEW : BASE];
	json_t *object = json_pack("{so so so}", "function", json_text_or_null(row->function),
				   "module", json_text_or_null(row->module), "file",
				   json_text_or_null(latest->file ?: row->file));

	if (by == COMPARE_BY_LINE)
		json_object_update_new(object,
				       json_pack("{so so so}", "line", count_or_null(latest->line),
						 "base_line", line_json(&row->lines[BASE]),
						 "new_line", line_json(&row->lines[NEW])));
	if (by == COMPARE_BY_STACK) {
		json_t *stack = json_array();

		for (unsigned i = 0; i < row->depth; i++)
			json_array_append_new(stack, json_text_or_null(row->stack[i].name));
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
			if (total->is_measured)
				json_array_append_new(totals, json_real_or_null(total->runs[i]));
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
		if (total->is_measured)
			json_array_append_new(totals, change_json(total));
	for_each(row, &comparison->rows)
		if (within_limit(comparison, row, limit))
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
	if (comparison->per)
		json_object_set_new(object, "per", json_string(comparison->per));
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
	row_figure(writer, NULL, known, "%.15g", json_rounded(value));
}

static void print_csv_row(FILE *out, const struct comparison *comparison, const char *kind,
			  const struct changed_row *row, bool with_benchmark)
{
	const struct change *change = &row->change;
	g_autoptr(GString) line = g_string_new(NULL);
	struct row_writer writer = { .out = line, .form = ROW_CSV };
	g_autofree char *stack = stack_text(row, NULL);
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
	if (with_benchmark)
		row_text(&writer, NULL, change->benchmark);
	fprintf(out, "%s\n", line->str);
}

static void print_csv(FILE *out, const struct comparison *comparison, unsigned limit,
		      bool with_benchmark)
{
	account_say_notes(&comparison->profile);
	for_each(note, &comparison->notes)
		say("%s", note->text);
	for_each(total, &comparison->totals)
		if (total->is_measured)
			print_csv_row(out, comparison, "total",
				      &(struct changed_row){ .change = *total }, with_benchmark);
	for_each(row, &comparison->rows)
		if (within_limit(comparison, row, limit))
			print_csv_row(out, comparison, compared_by_names[comparison->how.by], row,
				      with_benchmark);
}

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

json_t *comparison_change_json(const struct change *change)
{
	json_t *object = change_json(change);
	g_autofree char *verdict = verdict_text(change, false);
	g_autofree char *interval =
		!change_word(change) && isfinite(change->low)
			? g_strdup_printf("%s to %s", percent_text(change->low).text,
					  percent_text(change->high).text)
			: NULL;

	json_object_set_new(object, "words",
			    json_pack("[sso]",
				      change_word(change) ?: percent_text(change->percent).text,
				      interval ?: "", json_text(verdict)));
	return object;
}

static void add_change_columns(struct grid *grid, const struct page *page)
{
	grid_column(grid, "base", GRID_NUMBER);
	grid_column(grid, "new", GRID_NUMBER);
	grid_column(grid, "change", GRID_NUMBER);
	if (page->judged) {
		grid_column(grid, "interval", GRID_NUMBER);
		grid_column(grid, "verdict", page->brief ? GRID_LABEL : GRID_NAME);
	}
}

static void add_change(struct grid *grid, const struct change *change, const struct page *page)
{
	static const enum style styles[] = { [VERDICT_INCONCLUSIVE] = STYLE_DIM,
					     [VERDICT_NO_CHANGE] = STYLE_PLAIN,
					     [VERDICT_FASTER] = STYLE_GOOD,
					     [VERDICT_SLOWER] = STYLE_HOT };
	enum style style = page->judged ? styles[change->verdict] : STYLE_PLAIN;
	g_autofree char *verdict = verdict_text(change, page->brief);

	for (enum side side = BASE; side < SIDES; side++)
		grid_text(grid, STYLE_PLAIN, format_weight(change->means[side], change->unit).text);
	grid_text(grid, style, change_word(change) ?: percent_text(change->percent).text);
	if (!page->judged)
		return;
	if (!change_word(change) && isfinite(change->low))
		grid_format(grid, STYLE_PLAIN, "%s to %s", percent_text(change->low).text,
			    percent_text(change->high).text);
	else
		grid_text(grid, STYLE_PLAIN, "");
	grid_text(grid, style, verdict);
}

static void add_line(struct grid *grid, const struct source_line *line)
{
	g_autofree char *file = line->line ? g_path_get_basename(line->file) : NULL;
	g_autofree char *text = g_strdup(line->text ?: "");

	if (line->line)
		grid_format(grid, STYLE_NAME, "%s:%u%s%s", file, line->line, *text ? "  " : "",
			    g_strdelimit(g_strstrip(text), "\t", ' '));
	else
		grid_text(grid, STYLE_PLAIN, "-");
}

/* Where a row's sources are not beside it, its line goes with its function. */
static bool has_line_in_name(const struct page *page, const struct changed_row *row)
{
	return page->brief && (row->lines[BASE].line || row->lines[NEW].line);
}

static char *row_name(const struct page *page, const struct changed_row *row)
{
	enum compared_by by = page->comparison->how.by;
	const struct source_line *line = &row->lines[row->lines[NEW].line ? NEW : BASE];

	if (by == COMPARE_BY_STACK)
		return stack_text(row, page->labels);
	if (by == COMPARE_BY_MODULE)
		return g_strdup(row->module ?: "[unknown]");

	GString *name = g_string_new(label_of(page->labels, row));

	if (!name->len)
		g_string_printf(name, "unnamed in %s", row->module ?: "[unknown]");
	if (has_line_in_name(page, row))
		g_string_append_printf(name, ", %s%s:%u", row->lines[NEW].line ? "" : "was ",
				       basename(line->file), line->line);
	return g_string_free(name, FALSE);
}

static void print_grid(const struct page *page, struct grid *grid)
{
	(page->markdown ? grid_print_markdown : grid_print)(grid, page->out);
}

static void add_totals(struct grid *grid, const struct page *page, const char *benchmark)
{
	for_each(total, &page->comparison->totals) {
		if (!total->is_measured || total->benchmark != benchmark)
			continue;
		if (benchmark)
			grid_text(grid, STYLE_NAME, benchmark);
		grid_text(grid, STYLE_BOLD, total->event);
		add_change(grid, total, page);
	}
}

static void print_totals(const struct page *page)
{
	const struct matches *matches = &page->comparison->matches;
	struct grid *grid = grid_new();

	if (matches->benchmarks.count && matches->benchmarks.items[0].name)
		grid_column(grid, "benchmark", GRID_NAME);
	grid_column(grid, "total", GRID_NAME);
	add_change_columns(grid, page);
	for_each(benchmark, &matches->benchmarks)
		add_totals(grid, page, benchmark->name);
	print_grid(page, grid);
}

static bool is_shown(const struct page *page, const struct changed_row *row, uint32_t column)
{
	return row->column == column && within_limit(page->comparison, row, page->limit) &&
	       !(page->limit && row->share < SLIGHT && isnan(row->change.low));
}

static void add_source_columns(struct grid *grid)
{
	grid_column(grid, "base source", GRID_SOURCE);
	grid_column(grid, "new source", GRID_SOURCE);
}

static void print_sources(const struct page *page, uint32_t column)
{
	struct grid *grid = grid_new();

	grid_column(grid, "change", GRID_NUMBER);
	add_source_columns(grid);
	for_each(row, &page->comparison->rows) {
		if (!is_shown(page, row, column) ||
		    !(row->lines[BASE].line || row->lines[NEW].line))
			continue;
		grid_text(grid, STYLE_PLAIN,
			  change_word(&row->change) ?: percent_text(row->change.percent).text);
		for (enum side side = BASE; side < SIDES; side++)
			add_line(grid, &row->lines[side]);
	}
	fputc('\n', page->out);
	print_grid(page, grid);
}

static void print_remarks(const struct page *page, uint32_t column)
{
	for_each(row, &page->comparison->rows) {
		if (!is_shown(page, row, column) || !row->change.remark || isnan(row->change.low))
			continue;

		g_autofree char *name = row_name(page, row);

		terminal_printf(page->out, STYLE_PLAIN, "%s: %s", name, row->change.remark);
	}
}

static char *rows_heading(const struct page *page, uint32_t column)
{
	const struct comparison *comparison = page->comparison;
	const char *what = comparison->how.by != COMPARE_BY_LINE
				   ? compared_by_names[comparison->how.by]
			   : page->brief ? "function, line"
					 : "function";

	if (comparison->matches.event_count == 1)
		return g_strdup(what);
	return g_strdup_printf("%s (%s)", what, comparison->totals.items[column].event);
}

static void add_labels(const struct page *page, uint32_t column)
{
	for_each(row, &page->comparison->rows) {
		if (!is_shown(page, row, column))
			continue;
		if (!row->depth)
			labels_add(page->labels, row,
				   (struct full_name){ row->function, row->module,
						       has_line_in_name(page, row) ? NULL
										   : row->file });
		for (unsigned i = 0; i < row->depth; i++)
			labels_add(page->labels, &row->stack[i], row->stack[i]);
	}
}

static void print_rows(struct page *page, uint32_t column)
{
	const struct comparison *comparison = page->comparison;
	enum compared_by by = comparison->how.by;
	bool has_module = !page->brief && (by == COMPARE_BY_FUNCTION || by == COMPARE_BY_INCLUSIVE);
	bool has_sources = !page->brief && by == COMPARE_BY_LINE;
	g_autofree char *heading = rows_heading(page, column);
	g_autoptr(labels_t) labels = labels_new(comparison->profile.full_names, has_module);
	struct grid *grid = grid_new();
	unsigned hidden = 0;

	page->labels = labels;
	add_labels(page, column);
	grid_column(grid, heading, by == COMPARE_BY_STACK ? GRID_STACK : GRID_NAME);
	add_change_columns(grid, page);
	if (has_module)
		grid_column(grid, "module", GRID_MODULE);
	if (has_sources)
		add_source_columns(grid);
	for_each(row, &comparison->rows) {
		if (!is_shown(page, row, column)) {
			hidden += row->column == column;
			continue;
		}

		g_autofree char *name = row_name(page, row);

		grid_text(grid,
			  row->function || row->depth || by == COMPARE_BY_MODULE ? STYLE_NAME
										 : STYLE_DIM,
			  name);
		add_change(grid, &row->change, page);
		if (has_module)
			grid_text(grid, STYLE_DIM, row->module ?: "");
		for (enum side side = BASE; has_sources && side < SIDES; side++)
			add_line(grid, &row->lines[side]);
	}
	fputc('\n', page->out);
	print_grid(page, grid);
	if (hidden && page->markdown)
		fprintf(page->out, "\n%s more; --limit 0 shows all.\n", text_count(hidden).text);
	else if (hidden)
		terminal_printf(page->out, STYLE_PLAIN, "%s more; --limit 0 shows all.",
				text_count(hidden).text);
	if (page->brief)
		print_remarks(page, column);
	if (page->brief && by == COMPARE_BY_LINE)
		print_sources(page, column);
	page->labels = NULL;
}

/* Those of the comparison itself go first. */
bool comparison_is_undermined(const struct comparison *comparison, const struct note *by)
{
	return !strcmp(by->topic, "drift") || !strcmp(by->topic, "conditions") ||
	       (!strcmp(by->topic, "runs") && comparison->obstacle);
}

static void add_notes(struct account *account, const struct comparison *comparison)
{
	ranked_notes notes = { 0 };

	for_each(note, &comparison->notes) {
		bool undermines = comparison_is_undermined(comparison, note);

		array_push(&notes, (struct ranked_note){ note->topic, g_strdup(note->text),
							 undermines ? NOTE_WARNING : NOTE_USUAL });
	}
	for_each(note, &account->notes)
		array_push(&notes, *note);
	array_free(&account->notes);
	account->notes = notes;
}

static void print_head(struct account *account, const struct comparison *comparison)
{
	const struct runs *runs = &comparison->runs;
	g_autofree char *source = account_source(&comparison->profile);
	g_autoptr(GString) line = g_string_new(NULL);

	account_print_line(account, "Base: ", comparison_label(comparison, BASE));
	account_print_line(account, "New:  ", comparison_label(comparison, NEW));
	g_string_printf(line, "Runs: %u and %u%s", runs->counts[BASE], runs->counts[NEW],
			comparison->interleaved ? ", interleaved" : "");
	if (comparison->per)
		g_string_append_printf(line, "; figures are for one %s", comparison->per);
	g_string_append_printf(line, ". %s", source);
	account_print_line(account, line->str, "");
	account_finish_head(account);
}

static void print_text(FILE *out, const struct comparison *comparison, bool markdown,
		       unsigned limit)
{
	unsigned width = markdown ? 0 : terminal_width();
	unsigned needed = comparison->how.by == COMPARE_BY_LINE ? ROOMY_FOR_LINES : ROOMY;
	struct page page = { .out = out,
			     .comparison = comparison,
			     .limit = limit,
			     .markdown = markdown,
			     .judged = !comparison->obstacle,
			     .brief = width && width < needed };
	g_auto(account_t) account = account_begin(&comparison->profile, out);

	account.markdown = markdown;
	add_notes(&account, comparison);
	print_head(&account, comparison);
	print_totals(&page);
	for (uint32_t column = 0; column < comparison->matches.columns.count; column++) {
		const struct change *total = &comparison->totals.items[column];

		if (!total->is_measured || !comparison->matches.columns.items[column].total.weight)
			continue;
		if (total->benchmark) {
			fputc('\n', out);
			account_print_line(&account, "Benchmark: ", total->benchmark);
		}
		print_rows(&page, column);
	}
	if (page.judged)
		account_add_fact(
			&account, "The intervals hold all together with %.4g%% confidence.%s",
			100 * (1 - comparison->how.risk),
			page.brief
				? " (<N%): a change this large could be missed. (~N): runs that would settle it."
				: "");
	account_print_foot(&account);
}

void comparisons_print(FILE *out, struct comparison *const *comparisons, unsigned count,
		       enum comparison_format format, unsigned limit)
{
	if (format == COMPARISON_JSON) {
		print_json(out, comparisons, count, limit);
		return;
	}

	bool with_benchmark = has_benchmarks(comparisons[0]->runs.recordings[0]);

	if (format == COMPARISON_CSV)
		fprintf(out,
			"command,kind,event,module,function,stack,file,base_line,new_line,base,new,"
			"change_percent,low,high,verdict,runs_needed,remark%s\n",
			with_benchmark ? ",benchmark" : "");
	for (unsigned i = 0; i < count; i++) {
		if (format == COMPARISON_CSV) {
			print_csv(out, comparisons[i], limit, with_benchmark);
			continue;
		}
		if (i)
			fputc('\n', out);
		print_text(out, comparisons[i], format == COMPARISON_MARKDOWN, limit);
	}
}
