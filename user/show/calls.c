#include "show/calls.h"

#include <inttypes.h>

#include "show/account.h"
#include "show/labels.h"
#include "show/text/grid.h"
#include "store/recording.h"

/* Past this many levels, rows give their depth as a number instead of moving further right. */
static unsigned most_indents(void)
{
	enum { MOST = 24, OTHER_COLUMNS = 56 };

	return terminal_width() ? CLAMP(((int)terminal_width() - OTHER_COLUMNS) / 3, 2, MOST)
				: MOST;
}

struct printer {
	const struct call_report *report;
	const struct call_section *section;
	struct grid *grid;
	struct labels *labels;
	GString *name;
	uint32_t *last_child, *indents; /* for each row */
	bool *has_siblings;
};

static bool shows_self(enum call_view_kind kind)
{
	return kind == VIEW_TOTALS || kind == VIEW_TOP_DOWN || kind == VIEW_CALLEES ||
	       kind == VIEW_CALLERS;
}

static void add_columns(struct printer *printer)
{
	enum call_view_kind kind = printer->report->view->kind;
	static const char *const units[] = { "Events", "Time", "Bytes" };

	if (kind == VIEW_CALL_COUNTS) {
		grid_column(printer->grid, "Calls", GRID_NUMBER);
	} else {
		grid_column(printer->grid, "Total", GRID_NUMBER);
		grid_column(printer->grid, units[printer->section->column->unit], GRID_NUMBER);
		if (kind != VIEW_TOTALS)
			grid_spare_column(printer->grid);
	}
	if (shows_self(kind))
		grid_column(printer->grid, "Self", GRID_NUMBER);
	grid_column(printer->grid, "Function", GRID_NAME);
	if (kind != VIEW_TOTALS)
		grid_column(printer->grid,
			    kind == VIEW_TOP_DOWN || kind == VIEW_CALLEES ? "Called at" : "Line",
			    GRID_PATH);
	grid_column(printer->grid, "Module", GRID_MODULE);
	if (kind != VIEW_TOTALS)
		grid_spare_column(printer->grid);
}

static void add_percent(struct printer *printer, struct total total)
{
	double percent = total_percent(total, printer->section->column->total);

	if (total.weight)
		grid_format(printer->grid, terminal_heat(percent), "%.1f%%", percent);
	else
		grid_text(printer->grid, STYLE_PLAIN, "");
}

/*
 * An only child stands straight under its parent, so that a long chain of calls does not run off
 * the screen; rows move right only where the tree forks.
 */
static void draw_branches(struct printer *printer, uint32_t n)
{
	const struct tree_row *rows = printer->section->rows.items;
	GString *name = printer->name;

	g_string_truncate(name, 0);
	if (!rows[n].parent)
		return;
	if (printer->indents[n] > most_indents())
		g_string_printf(name, "%*s%u> ", 2 * (int)most_indents(), "", rows[n].depth);
	for (uint32_t at = n; printer->indents[n] <= most_indents() && rows[at].parent;
	     at = rows[at].parent) {
		bool is_last = printer->last_child[rows[at].parent] == at;

		if (printer->has_siblings[at] && at == n)
			g_string_prepend(name, is_last ? "└ " : "├ ");
		else if (printer->has_siblings[at])
			g_string_prepend(name, is_last ? "  " : "│ ");
	}
}

static void add_line(struct printer *printer, const struct tree_row *row)
{
	const char *file = stacks_text(printer->report->stacks, row->file);

	if (!file || !row->line)
		grid_text(printer->grid, STYLE_DIM, "");
	else if (row->line_count > 1)
		grid_format(printer->grid, STYLE_DIM, "%s:%u (+%u)", basename(file), row->line,
			    row->line_count - 1);
	else
		grid_format(printer->grid, STYLE_DIM, "%s:%u", basename(file), row->line);
}

static void add_row(struct printer *printer, uint32_t n)
{
	const struct stacks *stacks = printer->report->stacks;
	const struct tree_row *row = &printer->section->rows.items[n];
	const struct function_id *function = &stacks->functions.items[row->function];
	enum call_view_kind kind = printer->report->view->kind;

	if (kind == VIEW_CALL_COUNTS) {
		grid_text(printer->grid, STYLE_PLAIN, text_count(row->total.weight).text);
	} else {
		add_percent(printer, row->total);
		grid_text(printer->grid, STYLE_PLAIN,
			  format_weight(row->total.weight, printer->section->column->unit).text);
	}
	if (shows_self(kind))
		add_percent(printer, row->self);
	draw_branches(printer, n);
	if (row->indirect)
		g_string_append(printer->name, "… ");
	g_string_append(printer->name, label_of(printer->labels, function));
	if (row->inlined)
		g_string_append(printer->name,
				kind == VIEW_CALLERS ? " (inlines it)" : " (inlined)");
	grid_text(printer->grid, row->parent || kind == VIEW_TOTALS ? STYLE_PLAIN : STYLE_BOLD,
		  printer->name->str);
	if (kind != VIEW_TOTALS)
		add_line(printer, row);
	grid_text(printer->grid, STYLE_DIM,
		  label_of(printer->labels, stacks_text(stacks, function->module)) ?: "");
}

static void add_labels(struct labels *labels, const struct stacks *stacks,
		       const struct tree_row *row)
{
	const struct function_id *function = &stacks->functions.items[row->function];
	struct full_name full = stacks_full_name(stacks, row->function);
	g_autofree char *stand_in =
		!full.name && full.line ? name_stand_in(full.module ?: "", full.line) : NULL;

	full.name = stand_in ?: full.name ?: "[unknown]";
	labels_add(labels, function, full);
	labels_add_module(labels, full.module);
}

static void print_section(FILE *out, const struct call_report *report,
			  const struct call_section *section)
{
	const struct tree_row *rows = section->rows.items;
	uint32_t count = section->rows.count;
	g_autofree uint32_t *last_child = g_new0(uint32_t, count),
			    *indents = g_new0(uint32_t, count);
	g_autofree bool *has_siblings = g_new0(bool, count);
	g_autoptr(GString) name = g_string_new("");
	g_autoptr(labels_t) labels =
		labels_new(report->profile->full_names, report->view->kind == VIEW_TOTALS);
	struct printer printer = { .report = report,
				   .section = section,
				   .grid = grid_new(),
				   .labels = labels,
				   .name = name,
				   .last_child = last_child,
				   .indents = indents,
				   .has_siblings = has_siblings };

	for (uint32_t n = 1; n < count; n++) {
		last_child[rows[n].parent] = n;
		add_labels(labels, report->stacks, &rows[n]);
	}
	add_columns(&printer);
	for (uint32_t n = 1; n < count; n++) {
		uint32_t parent = rows[n].parent;

		has_siblings[n] = parent && (!rows[parent].parent || n != parent + 1 ||
					     n != last_child[parent]);
		indents[n] = indents[parent] + has_siblings[n];
		add_row(&printer, n);
	}
	grid_print(printer.grid, out);
}

static void print_limits(FILE *out, const struct call_view *view,
			 const struct call_section *section)
{
	bool pruned = false;

	for_each(row, &section->rows)
		pruned |= !total_is_empty(row->left_out);
	if (section->rows_left_out)
		terminal_printf(out, STYLE_PLAIN, "%s more rows; --limit 0 shows them all.",
				text_count(section->rows_left_out).text);
	else if (pruned && view->most_depth && view->kind != VIEW_CALL_COUNTS)
		terminal_printf(
			out, STYLE_PLAIN,
			"Rows under %g%% or deeper than %u are left out (--min-percent, --depth).",
			view->least_percent, view->most_depth);
	else if (pruned && view->kind != VIEW_CALL_COUNTS)
		terminal_printf(out, STYLE_PLAIN, "Rows under %g%% are left out (--min-percent).",
				view->least_percent);
}

static void print_text(FILE *out, const struct call_report *report)
{
	static const char *const titles[] = {
		[VIEW_TOTALS] = "Functions with all that they call",
		[VIEW_TOP_DOWN] = "Top-down: each function above those that it calls",
		[VIEW_BOTTOM_UP] = "Bottom-up: each function above its callers",
		[VIEW_CALLERS] = "Callers",
		[VIEW_CALLEES] = "Callees",
		[VIEW_CALL_COUNTS] = "Each function above its callers",
	};
	g_auto(account_t) account = account_begin(report->profile, out);

	account.lines_left--;
	account_print_head(&account);
	if (!report->sections.count)
		fputs("No samples.\n", out);
	for_each(section, &report->sections) {
		if (section != report->sections.items)
			fputc('\n', out);
		terminal_printf(out, STYLE_BOLD, "%s (%s)", titles[report->view->kind],
				section->column->name);
		print_section(out, report, section);
		print_limits(out, report->view, section);
	}
	account_print_foot(&account);
}

/*
 * CSV and JSON have the same fields. A tree's rows are flat, and each names its parent.
 * `first` is the position, among all the rows that are written, of the section's first.
 */
static void write_row(struct row_writer *writer, const struct call_report *report,
		      const struct column *column, const struct tree_row *row, uint64_t first)
{
	const struct stacks *stacks = report->stacks;
	const struct function_id *function = &stacks->functions.items[row->function];
	enum call_view_kind kind = report->view->kind;

	writer->begun = false;
	row_text(writer, "event", column->name);
	if (kind != VIEW_TOTALS) {
		row_number(writer, "depth", row->depth);
		row_figure(writer, "parent", row->parent, "%" PRIu64, first + row->parent - 1);
	}
	row_text(writer, "module", stacks_text(stacks, function->module));
	row_text(writer, "function", stacks_text(stacks, function->name));
	if (kind != VIEW_TOTALS) {
		row_figure(writer, "inlined", true, "%s", row->inlined ? "true" : "false");
		row_text(writer, "file", stacks_text(stacks, row->file));
		row_figure(writer, "line", row->line, "%u", row->line);
		row_number(writer, "line_count", row->line_count);
	}
	if (kind == VIEW_CALL_COUNTS) {
		row_number(writer, "calls", row->total.weight);
		row_figure(writer, "exact", true, "%s",
			   !strcmp(column->name, EXACT_CALLS) ? "true" : "false");
		return;
	}
	row_number(writer, "self_samples", row->self.count);
	row_figure(writer, "self_percent", true, "%.3f", total_percent(row->self, column->total));
	row_number(writer, "self_weight", row->self.weight);
	row_number(writer, "total_samples", row->total.count);
	row_figure(writer, "total_percent", true, "%.3f", total_percent(row->total, column->total));
	row_number(writer, "total_weight", row->total.weight);
}

static void write_rows(FILE *out, struct row_writer *writer, const struct call_report *report)
{
	uint64_t written = 0;

	for_each(section, &report->sections) {
		uint64_t first = written;

		for (uint32_t n = 1; n < section->rows.count; n++, written++) {
			g_string_truncate(writer->out, 0);
			write_row(writer, report, section->column, &section->rows.items[n], first);
			if (writer->form == ROW_JSON)
				fprintf(out, "%s\n {%s}", written ? "," : "", writer->out->str);
			else
				fprintf(out, "%s\n", writer->out->str);
		}
	}
}

static void print_csv(FILE *out, const struct call_report *report)
{
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { .out = line, .form = ROW_HEADINGS };

	write_row(&writer, report, &(struct column){ .name = "" }, &(struct tree_row){ 0 }, 0);
	fprintf(out, "%s\n", line->str);
	writer.form = ROW_CSV;
	write_rows(out, &writer, report);
}

static void print_json(FILE *out, const struct call_report *report)
{
	g_autoptr(json_t) account = account_json(report->profile);
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { .out = line, .form = ROW_JSON };
	uint64_t samples = 0;

	for_each(section, &report->sections)
		samples += section->column->total.count;
	json_object_set_new(account, "samples", json_integer(samples));

	g_autofree char *members = json_dumps(account, JSON_ENSURE_ASCII | JSON_EMBED);

	fprintf(out, "{%s,\n\"rows\": [", members);
	write_rows(out, &writer, report);
	fputs("]}\n", out);
}

void calls_print(FILE *out, const struct call_report *report, enum format format)
{
	if (format == FORMAT_JSON) {
		print_json(out, report);
	} else if (format == FORMAT_CSV) {
		account_say_notes(report->profile);
		print_csv(out, report);
	} else {
		print_text(out, report);
	}
}
