#include "show/counts.h"

#include <math.h>

#include "show/metrics.h"
#include "show/text/grid.h"
#include "show/text/terminal.h"

static const char *unit_of(const struct event *event)
{
	return event_is_timer(event) ? "nanoseconds" : event->unit ?: "events";
}

static const char *status_of(const struct count_row *row)
{
	if (!row->present)
		return "lacking";
	return !row->count.runs ? "not counted" : count_row_share(row) < 1 ? "scaled" : "counted";
}

static json_t *json_figure(double value, bool whole)
{
	if (!isfinite(value))
		return json_null();
	return whole ? json_integer(llround(value)) : json_real(value);
}

/* The members that say which interval and which part. */
static json_t *json_place(const struct count_printer *printer, const struct count_table *table,
			  const struct count_part *part, double time)
{
	json_t *place = json_object();

	if (printer->by_interval)
		json_object_set_new(place, "time", json_real(round(time * 1e6) / 1e6));
	if (table->split == SPLIT_BY_CPU)
		json_object_set_new(place, "cpu", json_integer(part->number));
	if (table->split == SPLIT_BY_CORE)
		json_object_set_new(place, "core",
				    json_pack("s?", processor_here()->types[part->number].name));
	return place;
}

static void add_data(struct count_printer *printer, const struct count_table *table,
		     const struct count_part *part, double time)
{
	g_autofree struct reading *readings = g_new(struct reading, all_metrics()->count);

	for_each(event, table->events) {
		const struct count_row *row = &part->rows[event - table->events->items];
		double mean = series_mean(&row->count), reach = series_reach(&row->count);
		json_t *data = json_place(printer, table, part, time);

		json_object_update_new(
			data,
			json_pack("{sososssssososo}", "event", json_text(event->name), "count",
				  json_figure(mean, !event->scale), "unit", unit_of(event),
				  "status", status_of(row), "running_percent",
				  json_figure(row->present ? round(1e4 * count_row_share(row)) / 100
							   : NAN,
					      false),
				  "low", json_figure(mean - MIN(mean, reach), !event->scale),
				  "high", json_figure(mean + reach, !event->scale)));
		json_array_append_new(printer->rows, data);
	}
	count_part_evaluate(table, part, readings);
	for_each(metric, all_metrics()) {
		const struct reading *reading = &readings[metric - all_metrics()->items];

		if (!reading->shown)
			continue;

		json_t *data = json_place(printer, table, part, time);

		json_object_update_new(data, json_pack("{sssfss?}", "metric", metric->name, "value",
						       reading->value, "meaning",
						       reading->bad ? metric->meaning : NULL));
		json_array_append_new(printer->metrics, data);
	}
}

static void add_interval(struct grid *grid, const struct series *series)
{
	double percent = 100 * series_reach(series) / series_mean(series);

	grid_format(grid, STYLE_DIM, isfinite(percent) ? "+/-%.1f%%" : "-", percent);
}

static void add_row(struct grid *grid, const struct count_printer *printer,
		    const struct event *event, const struct count_row *row, double seconds)
{
	double mean = series_mean(&row->count);

	if (!row->count.runs)
		grid_text(grid, STYLE_DIM, status_of(row));
	else if (event->scale)
		grid_format(grid, STYLE_PLAIN, "%.3f %s", mean, event->unit ?: "");
	else
		grid_text(grid, STYLE_PLAIN,
			  event_is_timer(event) ? format_weight(mean, UNIT_NANOSECONDS).text
						: text_count(llround(mean)).text);
	if (printer->repeated)
		add_interval(grid, &row->count);
	grid_text(grid, STYLE_DIM,
		  row->count.runs
			  ? format_weight(mean / seconds,
					  event_is_timer(event) ? UNIT_NANOSECONDS : UNIT_EVENTS)
				    .text
			  : "-");
	if (row->count.runs && count_row_share(row) < 1)
		grid_format(grid, STYLE_NAME, "%s  (scaled from %.0f%% of the time)", event->name,
			    100 * count_row_share(row));
	else
		grid_text(grid, STYLE_NAME, event->name);
}

static void print_part(const struct count_printer *printer, const struct count_table *table,
		       const struct count_part *part, double time)
{
	g_autofree struct reading *readings = g_new(struct reading, all_metrics()->count);
	g_autoptr(GString) heading = g_string_new("event");
	struct grid *grid = grid_new();

	if (table->split == SPLIT_BY_CPU)
		g_string_append_printf(heading, " on CPU %u", part->number);
	if (table->split == SPLIT_BY_CORE && processor_here()->types[part->number].name)
		g_string_append_printf(heading, " on %ss",
				       processor_here()->types[part->number].name);
	if (printer->by_interval)
		g_string_append_printf(heading, " up to %.3f s", time);
	grid_column(grid, "count", GRID_NUMBER);
	if (printer->repeated)
		grid_column(grid, "95%", GRID_NUMBER);
	grid_column(grid, "a second", GRID_NUMBER);
	grid_column(grid, heading->str, GRID_NAME);
	for_each(event, table->events)
		add_row(grid, printer, event, &part->rows[event - table->events->items],
			series_mean(&table->seconds));
	fputc('\n', printer->out);
	grid_print(grid, printer->out);
	count_part_evaluate(table, part, readings);

	g_autofree char *metrics = readings_text(readings);

	if (metrics)
		terminal_print_wrapped(printer->out, STYLE_PLAIN, metrics);
	readings_print_meanings(readings, NULL, printer->out);
}

/* The count, unit, event, error of the mean, time counted, its share, and two for a metric. */
static void print_fields(const struct count_printer *printer, const struct count_table *table,
			 const struct count_part *part, double time)
{
	const char *gap = printer->separator;
	FILE *out = printer->out;

	for_each(event, table->events) {
		const struct count_row *row = &part->rows[event - table->events->items];
		double mean = series_mean(&row->count), error = series_error(&row->count) / mean;
		bool timer = event_is_timer(event);

		if (printer->by_interval)
			fprintf(out, "%16.9f%s", time, gap);
		if (table->split == SPLIT_BY_CPU)
			fprintf(out, "CPU%u%s", part->number, gap);
		if (row->count.runs)
			fprintf(out, "%.*f", timer || event->scale ? 2 : 0,
				timer ? mean / 1e6 : mean);
		else
			fputs(row->present ? "<not counted>" : "<not supported>", out);
		fprintf(out, "%s%s%s", gap, timer ? "msec" : event->unit ?: "", gap);
		if (table->split == SPLIT_BY_CORE && is_core_event(event))
			fprintf(out, "%s/%s/%s", processor_here()->types[part->number].pmu,
				event->name, gap);
		else
			fprintf(out, "%s%s", event->name, gap);
		if (printer->repeated)
			fprintf(out, "%.2f%%%s", isfinite(error) ? 100 * error : 0, gap);
		/* The driver's times are good only for their ratio. */
		if (strcmp(printer->source, "driver") || !is_core_event(event))
			fprintf(out, "%.0f", (double)row->running / table->seconds.runs);
		fprintf(out, "%s%.2f%s%s\n", gap, 100 * count_row_share(row), gap, gap);
	}
}

static void print_title(const struct count_printer *printer, const struct count_table *table)
{
	g_autoptr(GString) title = g_string_new(printer->subject);
	const struct series *seconds = &table->seconds;

	if (!printer->by_interval)
		g_string_append_printf(title, ", %.4f s", series_mean(seconds));
	if (seconds->runs > 1)
		g_string_append_printf(title, " +/-%.1f%%, the mean of %u runs",
				       100 * series_reach(seconds) / series_mean(seconds),
				       seconds->runs);
	g_string_append_printf(title, ". Source: %s.", printer->source);
	terminal_print_wrapped(printer->out, STYLE_BOLD, title->str);
}

void counts_print(struct count_printer *printer, const struct count_table *table, double time)
{
	if (!printer->begun) {
		printer->rows = json_array();
		printer->metrics = json_array();
	}
	if (!printer->begun && printer->format == FORMAT_TEXT && !printer->separator)
		print_title(printer, table);
	for_each(part, &table->parts) {
		if (printer->separator)
			print_fields(printer, table, part, time);
		else if (printer->format == FORMAT_TEXT)
			print_part(printer, table, part, time);
		else
			add_data(printer, table, part, time);
	}
	if (printer->format == FORMAT_CSV) {
		format_csv_rows(printer->rows, !printer->begun, printer->out);
		json_array_clear(printer->rows);
		json_array_clear(printer->metrics);
	}
	fflush(printer->out);
	printer->seconds += series_mean(&table->seconds);
	printer->runs = table->seconds.runs;
	printer->begun = true;
}

void counts_finish(struct count_printer *printer, const GPtrArray *notes)
{
	if (!printer->begun)
		return;

	json_t *listed = json_array();
	g_autoptr(json_t) all = json_pack("{sssfsisososo}", "source", printer->source, "seconds",
					  printer->seconds, "runs", printer->runs, "notes", listed,
					  "rows", printer->rows, "metrics", printer->metrics);
	g_autoptr(GString) text = g_string_new(NULL);

	for (unsigned i = 0; i < notes->len; i++) {
		g_string_printf(text, "Note: %s", (const char *)notes->pdata[i]);
		json_array_append_new(listed, json_text(notes->pdata[i]));
		if (printer->separator)
			fprintf(printer->out, "# %s\n", (const char *)notes->pdata[i]);
		else if (printer->format == FORMAT_TEXT)
			terminal_print_wrapped(printer->out, STYLE_WARM, text->str);
		else if (printer->format == FORMAT_CSV)
			say("%s", (const char *)notes->pdata[i]);
	}
	if (printer->format == FORMAT_JSON)
		format_json_line(all, printer->out);
}
