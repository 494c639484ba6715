/* CSV and JSON have the same fields. A tree's rows are flat, and each names its parent. */
#include <inttypes.h>

#include "show/calls.h"
#include "store/call_counts.h"

struct row_writer {
	GString *out;
	enum { HEADINGS, CSV_CELLS, JSON_MEMBERS } form;
	unsigned fields;
};

/* False if the field's value is not to be written. */
static bool begin_field(struct row_writer *writer, const char *name)
{
	if (writer->fields++)
		g_string_append(writer->out, writer->form == JSON_MEMBERS ? ", " : ",");
	if (writer->form == HEADINGS)
		g_string_append(writer->out, name);
	else if (writer->form == JSON_MEMBERS)
		g_string_append_printf(writer->out, "\"%s\": ", name);
	return writer->form != HEADINGS;
}

static void text_field(struct row_writer *writer, const char *name, const char *text)
{
	if (!begin_field(writer, name))
		return;
	if (writer->form == JSON_MEMBERS)
		format_json_string(writer->out, text);
	else if (text)
		format_csv_cell(writer->out, text);
}

static void number_field(struct row_writer *writer, const char *name, uint64_t number, bool known)
{
	if (!known)
		text_field(writer, name, NULL);
	else if (begin_field(writer, name))
		g_string_append_printf(writer->out, "%" PRIu64, number);
}

static void flag_field(struct row_writer *writer, const char *name, bool flag)
{
	if (begin_field(writer, name))
		g_string_append(writer->out, flag ? "true" : "false");
}

static void percent_field(struct row_writer *writer, const char *name, double percent)
{
	char text[G_ASCII_DTOSTR_BUF_SIZE];

	if (begin_field(writer, name))
		g_string_append(writer->out, g_ascii_formatd(text, sizeof(text), "%.3f", percent));
}

/* `first` is the position, among all the rows that are written, of the section's first. */
static void write_row(struct row_writer *writer, const struct call_report *report,
		      const struct column *column, const struct tree_row *row, uint64_t first)
{
	const struct stacks *stacks = report->stacks;
	const struct routine *routine = &stacks->routines.items[row->routine];
	enum call_view_kind kind = report->view->kind;

	writer->fields = 0;
	text_field(writer, "event", column->name);
	if (kind != VIEW_TOTALS) {
		number_field(writer, "depth", row->depth, true);
		number_field(writer, "parent", first + row->parent - 1, row->parent);
	}
	text_field(writer, "module", stacks_text(stacks, routine->module));
	text_field(writer, "function", stacks_text(stacks, routine->name));
	if (kind != VIEW_TOTALS) {
		flag_field(writer, "inlined", row->inlined);
		text_field(writer, "file", stacks_text(stacks, row->file));
		number_field(writer, "line", row->line, row->line);
		number_field(writer, "line_count", row->line_count, true);
	}
	if (kind == VIEW_CALL_COUNTS) {
		number_field(writer, "calls", row->total.weight, true);
		flag_field(writer, "exact", !strcmp(column->name, EXACT_CALLS));
		return;
	}
	number_field(writer, "self_samples", row->self.count, true);
	percent_field(writer, "self_percent", total_percent(row->self, column->total));
	number_field(writer, "self_weight", row->self.weight, true);
	number_field(writer, "total_samples", row->total.count, true);
	percent_field(writer, "total_percent", total_percent(row->total, column->total));
	number_field(writer, "total_weight", row->total.weight, true);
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
			if (writer->form == JSON_MEMBERS)
				fprintf(out, "%s\n {%s}", written ? "," : "", writer->out->str);
			else
				fprintf(out, "%s\n", writer->out->str);
		}
	}
}

void calls_print_csv(FILE *out, const struct call_report *report)
{
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { line, HEADINGS };

	write_row(&writer, report, &(struct column){ "" }, &(struct tree_row){ 0 }, 0);
	fprintf(out, "%s\n", line->str);
	writer.form = CSV_CELLS;
	write_rows(out, &writer, report);
}

void calls_print_json(FILE *out, const struct call_report *report, json_t *account)
{
	g_autoptr(GString) line = g_string_new("");
	struct row_writer writer = { line, JSON_MEMBERS };
	uint64_t samples = 0;

	for_each(section, &report->sections)
		samples += section->column->total.count;
	json_object_set_new(account, "samples", json_integer(samples));

	g_autofree char *members = json_dumps(account, JSON_ENSURE_ASCII | JSON_EMBED);

	fprintf(out, "{%s,\n\"rows\": [", members);
	write_rows(out, &writer, report);
	fputs("]}\n", out);
}
