/* CSV and JSON have the same fields. A tree's rows are flat, and each names its parent. */
#include <inttypes.h>

#include "show/calls.h"
#include "store/call_counts.h"

/* `first` is the position, among all the rows that are written, of the section's first. */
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

		for (uint32_t n = 1; n < section->tree.rows.count; n++, written++) {
			g_string_truncate(writer->out, 0);
			write_row(writer, report, section->column, &section->tree.rows.items[n],
				  first);
			if (writer->form == ROW_JSON)
				fprintf(out, "%s\n {%s}", written ? "," : "", writer->out->str);
			else
				fprintf(out, "%s\n", writer->out->str);
		}
	}
}

void calls_print_csv(FILE *out, const struct call_report *report)
{
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { line, ROW_HEADINGS };

	write_row(&writer, report, &(struct column){ "" }, &(struct tree_row){ 0 }, 0);
	fprintf(out, "%s\n", line->str);
	writer.form = ROW_CSV;
	write_rows(out, &writer, report);
}

void calls_print_json(FILE *out, const struct call_report *report, json_t *account)
{
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { line, ROW_JSON };
	uint64_t samples = 0;

	for_each(section, &report->sections)
		samples += section->column->total.count;
	json_object_set_new(account, "samples", json_integer(samples));

	g_autofree char *members = json_dumps(account, JSON_ENSURE_ASCII | JSON_EMBED);

	fprintf(out, "{%s,\n\"rows\": [", members);
	write_rows(out, &writer, report);
	fputs("]}\n", out);
}
