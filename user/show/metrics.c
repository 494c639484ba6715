#include "show/metrics.h"

#include "show/text/format.h"
#include "show/text/terminal.h"

static struct short_text figure_of(const struct metric *metric, double value)
{
	struct short_text figure;

	snprintf(figure.text, sizeof(figure.text), "%.*f%s", *metric->unit || value >= 10 ? 1 : 2,
		 value, metric->unit);
	return figure;
}

char *readings_text(const struct reading *readings)
{
	GString *line = g_string_new(NULL);

	for_each(metric, all_metrics()) {
		if (readings->shown)
			g_string_append_printf(line, "%s%s %s", line->len ? ", " : "", metric->name,
					       figure_of(metric, readings->value).text);
		readings++;
	}
	return g_string_free(line, !line->len);
}

unsigned readings_print_meanings(const struct reading *readings, const char *where, FILE *out)
{
	g_autoptr(GString) line = g_string_new(NULL);
	unsigned printed = 0;

	for_each(metric, all_metrics()) {
		const struct reading *reading = readings++;

		if (!reading->bad)
			continue;
		g_string_printf(line, "%s is %s%s%s. %s", metric->name,
				figure_of(metric, reading->value).text, where ? " in " : "",
				where ?: "", metric->meaning);
		terminal_print_wrapped(out, STYLE_WARM, line->str);
		printed++;
	}
	return printed;
}

void metrics_add_headings(struct grid *grid, const struct metric_table *table)
{
	for_each(at, &table->columns)
		grid_column(grid, all_metrics()->items[*at].heading, GRID_NUMBER);
}

void metrics_add_cells(struct grid *grid, struct metric_table *table, uint32_t row, unsigned keys)
{
	if (!table->columns.count)
		return;

	g_autofree struct reading *readings = metric_table_read(table, row, keys);

	for_each(at, &table->columns)
		grid_text(grid, readings[*at].bad ? STYLE_HOT : STYLE_PLAIN,
			  readings[*at].shown
				  ? figure_of(&all_metrics()->items[*at], readings[*at].value).text
				  : "-");
}

void metrics_write(struct row_writer *writer, struct metric_table *table, uint32_t row,
		   unsigned keys)
{
	if (!table->columns.count)
		return;

	g_autofree struct reading *readings = metric_table_read(table, row, keys);
	const struct metric *metrics = all_metrics()->items;

	if (writer->form == ROW_JSON)
		row_open(writer, "metrics", '{');
	for_each(at, &table->columns)
		row_figure(writer, metrics[*at].name, readings[*at].shown, "%.4f",
			   readings[*at].value);
	if (writer->form != ROW_JSON)
		return;
	row_close(writer, '}');
	row_open(writer, "bad", '{');
	for_each(at, &table->columns)
		if (readings[*at].bad)
			row_text(writer, metrics[*at].name, metrics[*at].meaning);
	row_close(writer, '}');
}
