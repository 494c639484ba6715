/* Reports for programs: CSV and JSON. */
#include <inttypes.h>
#include <math.h>

#include "show/account.h"
#include "show/fields.h"
#include "show/report.h"
#include "store/facts.h"
#include "show/contention.h"
#include "show/metrics.h"

static void emit(GString *text, FILE *out)
{
	fwrite(text->str, 1, text->len, out);
	g_string_truncate(text, 0);
}

/* A row's mean for a run, and the ends of its interval. `missing` stands for an unknown one. */
static void append_run_mean(GString *out, const struct groups *groups, uint32_t row,
			    const char *const prefixes[3], const char *missing)
{
	if (groups->recording_count < 2)
		return;

	struct run_mean run = groups_run_mean(groups, row, groups_lead_column(groups, row));
	double figures[] = { run.mean, run.mean - run.reach, run.mean + run.reach };

	for (size_t i = 0; i < G_N_ELEMENTS(figures); i++) {
		g_string_append(out, prefixes[i]);
		if (isfinite(figures[i]))
			g_string_append_printf(out, "%.1f", MAX(figures[i], 0));
		else
			g_string_append(out, missing);
	}
}

static void append_csv_headings(GString *line, const struct groups *groups,
				const struct report_fields *fields)
{
	for_each_field(field, fields)
		g_string_append_printf(line, "%s,", field->name);
	g_string_append(line, "samples,percent,error,weight");
	g_string_append(line, groups->recording_count > 1 ? ",mean,low,high" : "");
	for (uint32_t i = 0; groups->columns.count > 1 && i < 3 * groups->columns.count; i++) {
		static const char *const parts[] = { "samples", "percent", "weight" };
		g_autofree char *heading =
			g_strjoin(" ", groups->columns.items[i / 3].name, parts[i % 3], NULL);

		format_csv_cell(g_string_append_c(line, ','), heading);
	}
}

static void append_csv_events(GString *line, const struct report *report, uint32_t row)
{
	const struct groups *groups = report->groups;

	for (uint32_t column = 0; column < groups->columns.count; column++) {
		const struct total *total = groups_total(groups, row, column);

		if (metric_table_lacks(report->metrics, row, groups->grouping.key_count, column))
			g_string_append(line, ",,,");
		else
			g_string_append_printf(line, ",%" PRIu64 ",%.4f,%" PRIu64, total->count,
					       groups_percent(groups, row, column), total->weight);
	}
}

void report_print_csv(const struct report *report, FILE *out)
{
	const struct groups *groups = report->groups;
	const struct report_fields fields = fields_of(&groups->grouping);
	g_autoptr(GString) line = g_string_new(NULL);
	g_autoptr(GString) cell = g_string_new(NULL);

	account_warn(report->recordings, report->recording_count);
	append_csv_headings(line, groups, &fields);
	metrics_append_csv_headings(line, report->metrics);
	emit(g_string_append_c(line, '\n'), out);
	for (uint32_t row = 0; row < report->rows; row++) {
		uint32_t lead = groups_lead_column(groups, row);
		double percent = groups_percent(groups, row, lead);

		for_each_field(field, &fields) {
			field_append(g_string_truncate(cell, 0), &groups->dictionary,
				     field_value(groups, row, field), field->form);
			format_csv_cell(line, cell->str);
			g_string_append_c(line, ',');
		}
		g_string_append_printf(line, "%" PRIu64 ",%.4f,%.4f,%" PRIu64,
				       groups_row_samples(groups, row), percent,
				       column_error(&groups->columns.items[lead], percent),
				       groups_total(groups, row, lead)->weight);
		append_run_mean(line, groups, row, (const char *[]){ ",", ",", "," }, "");
		if (groups->columns.count > 1)
			append_csv_events(line, report, row);
		metrics_append_csv(line, report->metrics, row, groups->grouping.key_count);
		emit(g_string_append_c(line, '\n'), out);
	}
}

/* Names recur in row after row, so each is encoded once. */
struct json_writer {
	const struct groups *groups;
	GString *out;
	GPtrArray *encoded;
	struct metric_table *metrics;
};

static void append_json_text(struct json_writer *writer, const struct value *value)
{
	uint32_t string = value->known & VALUE_HAS_TEXT ? value->text : 0;
	void **encoded = &writer->encoded->pdata[string];

	if (!*encoded) {
		GString *text = g_string_new(NULL);

		format_json_string(text,
				   string ? pool_text(&writer->groups->dictionary.strings, string)
					  : NULL);
		*encoded = g_string_free(text, FALSE);
	}
	g_string_append(writer->out, *encoded);
}

static void append_json_value(struct json_writer *writer, const struct value *value,
			      enum field_form form)
{
	const struct dictionary *dictionary = &writer->groups->dictionary;
	const char *quote = form == FORM_ADDRESS ? "\"" : "";

	if (form == FORM_STACK) {
		g_autofree const struct value **frames = stack_frames(dictionary, value);

		g_string_append_c(writer->out, '[');
		for (const struct value **frame = frames; *frame; frame++) {
			g_string_append(writer->out, frame == frames ? "" : ", ");
			append_json_text(writer, *frame);
		}
		g_string_append_c(writer->out, ']');
	} else if (form == FORM_TEXT || form == FORM_PATH) {
		append_json_text(writer, value);
	} else if (value->known & VALUE_HAS_NUMBER) {
		field_append(g_string_append(writer->out, quote), dictionary, value, form);
		g_string_append(writer->out, quote);
	} else {
		g_string_append(writer->out, "null");
	}
}

/* An event that the row's cores lack is null. */
static void append_json_events(GString *out, struct metric_table *metrics, uint32_t row)
{
	const struct groups *groups = metrics->groups;

	g_string_append(out, ", \"events\": {");
	for (uint32_t column = 0; column < groups->columns.count; column++) {
		const struct total *total = groups_total(groups, row, column);

		format_json_string(g_string_append(out, column ? ", " : ""),
				   groups->columns.items[column].name);
		if (metric_table_lacks(metrics, row, groups->grouping.key_count, column)) {
			g_string_append(out, ": null");
			continue;
		}
		g_string_append_printf(
			out,
			": {\"samples\": %" PRIu64 ", \"percent\": %.4f, \"weight\": %" PRIu64 "}",
			total->count, groups_percent(groups, row, column), total->weight);
	}
	g_string_append_c(out, '}');
}

/* The usual questions about a heap, answered without a look into "events". */
static void append_json_heap(GString *out, const struct column *column, const struct total *total)
{
	static const struct {
		const char *event_type, *count, *bytes;
	} names[] = { { "allocated", "calls", "bytes" },
		      { "peak", "peak_blocks", "peak_bytes" },
		      { "leaked", "leaked_blocks", "leaked_bytes" },
		      { "temporary", "temporary_calls", "temporary_bytes" } };

	for (size_t i = 0; column->kind == KIND_HEAP && i < G_N_ELEMENTS(names); i++)
		if (!strcmp(column->name, names[i].event_type))
			g_string_append_printf(out, ", \"%s\": %" PRIu64 ", \"%s\": %" PRIu64,
					       names[i].count, total->count, names[i].bytes,
					       total->weight);
}

static void append_json_row(struct json_writer *writer, const struct report_fields *fields,
			    uint32_t row)
{
	const struct groups *groups = writer->groups;
	uint32_t lead = groups_lead_column(groups, row);
	double percent = groups_percent(groups, row, lead);
	GString *out = g_string_append(writer->out, row ? ",\n{" : "\n{");

	for_each_field(field, fields) {
		g_string_append(g_string_append(g_string_append_c(out, '"'), field->name), "\": ");
		append_json_value(writer, field_value(groups, row, field), field->form);
		g_string_append(out, ", ");
	}
	g_string_append_printf(out,
			       "\"samples\": %" PRIu64
			       ", \"percent\": %.4f, \"error\": %.4f, \"weight\": %" PRIu64,
			       groups_row_samples(groups, row), percent,
			       column_error(&groups->columns.items[lead], percent),
			       groups_total(groups, row, lead)->weight);
	append_run_mean(out, groups, row,
			(const char *[]){ ", \"mean\": ", ", \"low\": ", ", \"high\": " }, "null");
	for_each(column, &groups->columns)
		append_json_heap(out, column,
				 groups_total(groups, row, column - groups->columns.items));
	if (groups->columns.count > 1)
		append_json_events(out, writer->metrics, row);
	metrics_append_json(out, writer->metrics, row, groups->grouping.key_count);
	g_string_append_c(out, '}');
}

static json_t *json_heading(const struct report *report)
{
	json_t *heading = account_json(report->recordings, report->recording_count, report->filter);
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
	const struct report_fields fields = fields_of(&report->groups->grouping);
	g_autoptr(json_t) heading = json_heading(report);
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GPtrArray) encoded = g_ptr_array_new_with_free_func(g_free);
	struct json_writer writer = { report->groups, text, encoded, report->metrics };

	g_ptr_array_set_size(encoded, report->groups->dictionary.strings.texts.count);
	/* The rows are streamed into the heading, in place of its closing brace. */
	format_json(text, heading);
	g_string_truncate(text, text->len - 1);
	for_each(column, &report->groups->columns)
		append_json_heap(text, column, &column->total);
	metrics_append_json(text, report->metrics, 0, 0);
	contention_append_json(text, report->contention, &report->groups->dictionary);
	g_string_append(text, ", \"rows\": [");
	for (uint32_t row = 0; row < report->rows; row++) {
		append_json_row(&writer, &fields, row);
		emit(text, out);
	}
	emit(g_string_append(text, "]}\n"), out);
}
