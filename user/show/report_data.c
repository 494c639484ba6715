/* Reports for programs: CSV and JSON. */
#include <inttypes.h>
#include <math.h>

#include "show/account.h"
#include "profile/keys.h"
#include "show/report.h"
#include "show/contention.h"
#include "show/metrics.h"

static const char *known_text(const struct dictionary *dictionary, const struct value *value)
{
	return value->known & VALUE_HAS_TEXT ? pool_text(&dictionary->strings, value->text) : NULL;
}

static void write_stack(struct row_writer *writer, const struct groups *groups, uint32_t row,
			const struct report_field *field)
{
	g_autofree const struct value **frames = groups_frames(groups, row, field->key);

	if (writer->form == ROW_JSON) {
		row_open(writer, field->name, '[');
		for (const struct value **frame = frames; *frame; frame++)
			row_text(writer, NULL, known_text(&groups->dictionary, *frame));
		row_close(writer, ']');
		return;
	}

	g_autoptr(GString) text = g_string_new(NULL);

	for (const struct value **frame = frames; *frame; frame++)
		frame_append(frame == frames ? text : g_string_append_c(text, ';'),
			     &groups->dictionary, *frame);
	row_text(writer, field->name, text->str);
}

static void write_field(struct row_writer *writer, const struct groups *groups, uint32_t row,
			const struct report_field *field)
{
	const struct dictionary *dictionary = &groups->dictionary;
	const struct value *value = field_value(groups, row, field);

	if (field->form == FORM_TEXT || field->form == FORM_PATH) {
		row_text(writer, field->name, known_text(dictionary, value));
	} else if (field->form == FORM_NUMBER) {
		row_figure(writer, field->name, value->known & VALUE_HAS_NUMBER, "%" PRIu64,
			   value->number);
	} else {
		g_autoptr(GString) text = g_string_new(NULL);

		field_append(text, dictionary, value, field->form);
		row_text(writer, field->name, text->len ? text->str : NULL);
	}
}

/* An event that the row's cores lack is null, or three blank cells. */
static void write_events(struct row_writer *writer, const struct report *report, uint32_t row)
{
	const struct groups *groups = report->groups;
	bool json = writer->form == ROW_JSON;

	if (json)
		row_open(writer, "events", '{');
	for (uint32_t column = 0; column < groups->columns.count; column++) {
		const struct total *total = groups_total(groups, row, column);
		bool has = !metric_table_lacks(report->metrics, row, groups->grouping.key_count,
					       column);

		if (json && !has) {
			row_text(writer, groups->columns.items[column].name, NULL);
			continue;
		}
		if (json)
			row_open(writer, groups->columns.items[column].name, '{');
		row_figure(writer, "samples", has, "%" PRIu64, total->count);
		row_figure(writer, "percent", has, "%.4f", groups_percent(groups, row, column));
		row_figure(writer, "weight", has, "%" PRIu64, total->weight);
		if (json)
			row_close(writer, '}');
	}
	if (json)
		row_close(writer, '}');
}

/* The usual questions about a heap, answered without a look into "events". */
static void write_heap(struct row_writer *writer, const struct column *column,
		       const struct total *total)
{
	static const struct {
		const char *event_type, *count, *bytes;
	} names[] = { { "allocated", "calls", "bytes" },
		      { "peak", "peak_blocks", "peak_bytes" },
		      { "leaked", "leaked_blocks", "leaked_bytes" },
		      { "temporary", "temporary_calls", "temporary_bytes" } };

	for (size_t i = 0; column->kind == KIND_HEAP && i < G_N_ELEMENTS(names); i++) {
		if (!strcmp(column->name, names[i].event_type)) {
			row_number(writer, names[i].count, total->count);
			row_number(writer, names[i].bytes, total->weight);
		}
	}
}

static void write_row(struct row_writer *writer, const struct report *report,
		      const struct report_fields *fields, uint32_t row)
{
	const struct groups *groups = report->groups;
	uint32_t lead = groups_lead_column(groups, row);
	double percent = groups_percent(groups, row, lead);

	row_begin(writer);
	for_each(field, fields)
		(field->form == FORM_STACK ? write_stack : write_field)(writer, groups, row, field);
	row_number(writer, "samples", groups_row_samples(groups, row));
	row_figure(writer, "percent", true, "%.4f", percent);
	row_figure(writer, "error", true, "%.4f",
		   column_error(&groups->columns.items[lead], percent));
	row_number(writer, "weight", groups_total(groups, row, lead)->weight);
	if (groups->recording_count > 1) {
		struct run_mean run = groups_run_mean(groups, row, lead);

		row_figure(writer, "mean", isfinite(run.mean), "%.1f", run.mean);
		row_figure(writer, "low", isfinite(run.reach), "%.1f",
			   MAX(run.mean - run.reach, 0));
		row_figure(writer, "high", isfinite(run.reach), "%.1f", run.mean + run.reach);
	}
	for (uint32_t n = 0; writer->form == ROW_JSON && n < groups->columns.count; n++)
		write_heap(writer, &groups->columns.items[n], groups_total(groups, row, n));
	if (groups->columns.count > 1)
		write_events(writer, report, row);
	metrics_write(writer, report->metrics, row, groups->grouping.key_count);
	row_end(writer);
}

static void write_rows(struct row_writer *writer, const struct report *report, FILE *out)
{
	const struct grouping *grouping = &report->groups->grouping;
	const struct report_fields fields = keys_fields(grouping->keys, grouping->key_count);

	for (uint32_t row = 0; row < report->rows; row++) {
		write_row(writer, report, &fields, row);
		format_flush(writer->out, out);
	}
}

void report_print_csv(const struct report *report, FILE *out)
{
	const struct groups *groups = report->groups;
	const struct report_fields fields =
		keys_fields(groups->grouping.keys, groups->grouping.key_count);
	g_autoptr(GString) line = g_string_new(NULL);
	struct row_writer writer = { .out = line, .form = ROW_CSV };

	account_say_notes(report->profile);
	for_each(field, &fields)
		g_string_append_printf(line, "%s,", field->name);
	g_string_append(line, "samples,percent,error,weight");
	g_string_append(line, groups->recording_count > 1 ? ",mean,low,high" : "");
	for (uint32_t i = 0; groups->columns.count > 1 && i < 3 * groups->columns.count; i++) {
		static const char *const parts[] = { "samples", "percent", "weight" };
		g_autofree char *heading =
			g_strjoin(" ", groups->columns.items[i / 3].name, parts[i % 3], NULL);

		format_csv_cell(g_string_append_c(line, ','), heading);
	}
	for_each(at, &report->metrics->columns)
		g_string_append_printf(line, ",%s", all_metrics()->items[*at].name);
	row_end(&writer);
	format_flush(line, out);
	write_rows(&writer, report, out);
}

static json_t *json_heading(const struct report *report)
{
	json_t *heading = account_json(report->profile);
	json_t *events = json_array();

	for_each(column, &report->groups->columns) {
		json_array_append_new(events,
				      json_pack("{sosssIsI}", "name", json_text(column->name),
						"unit", unit_names[column->unit], "samples",
						(json_int_t)column->total.count, "weight",
						(json_int_t)column->total.weight));
	}
	json_object_set_new(heading, "samples", json_integer(groups_samples(report->groups)));
	json_object_set_new(heading, "events", events);
	return heading;
}

void report_print_json(const struct report *report, FILE *out)
{
	g_autoptr(json_t) heading = json_heading(report);
	g_autoptr(GString) text = g_string_new(NULL);
	struct row_writer writer = { .out = text, .form = ROW_JSON, .begun = true };

	/* The rows are streamed into the heading, in place of its closing brace. */
	format_json(text, heading);
	g_string_truncate(text, text->len - 1);
	for_each(column, &report->groups->columns)
		write_heap(&writer, column, &column->total);
	metrics_write(&writer, report->metrics, 0, 0);
	contention_append_json(text, report->contention, &report->groups->dictionary);
	row_open(&writer, "rows", '[');
	write_rows(&writer, report, out);
	fprintf(out, "%s]}\n", text->str);
}
