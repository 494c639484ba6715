#include "show/history.h"

#include <math.h>

#include "show/labels.h"
#include "show/text/format.h"
#include "show/text/grid.h"

enum { CHART_WIDTH = 900, CHART_HEIGHT = 200, LEFT = 70, MARGIN = 20 };

static char *summary(const struct history *history)
{
	return g_strdup_printf("%u commits, from %s to %s%s%s. %s, with %.4g%% confidence.",
			       history->commit_count, history->commits[0].name,
			       history->commits[history->commit_count - 1].name,
			       history->per ? "; figures are for one " : "", history->per ?: "",
			       history->shifts.count ? "These changes stand out from the noise"
						     : "No change stands out from the noise",
			       100 * (1 - history->risk));
}

static struct labels *label_shifts(const struct history *history)
{
	struct labels *labels = labels_new(history->profile->full_names, false);

	for_each(shift, &history->shifts)
		labels_add(labels, shift, (struct full_name){ shift->function, shift->module });
	return labels;
}

static const char *culprit(struct labels *labels, const struct shift *shift)
{
	return label_of(labels, shift) ?: shift->module ?: "-";
}

void history_print_text(const struct history *history, FILE *out)
{
	g_autofree char *heading = summary(history);
	g_autoptr(labels_t) labels = label_shifts(history);
	bool has_benchmarks = history->series.count && history->series.items[0].benchmark;

	terminal_print_wrapped(out, STYLE_PLAIN, heading);
	if (!history->shifts.count)
		return;

	struct grid *grid = grid_new();

	grid_column(grid, "commit", GRID_NAME);
	if (has_benchmarks)
		grid_column(grid, "benchmark", GRID_NAME);
	grid_column(grid, "total", GRID_NAME);
	grid_column(grid, "change", GRID_NUMBER);
	grid_column(grid, "interval", GRID_NUMBER);
	grid_column(grid, "function", GRID_NAME);
	grid_column(grid, "explains", GRID_NUMBER);
	for_each(shift, &history->shifts) {
		const struct series *series = &history->series.items[shift->series];

		grid_text(grid, STYLE_BOLD, history->commits[shift->commit].name);
		if (has_benchmarks)
			grid_text(grid, STYLE_NAME, series->benchmark);
		grid_text(grid, STYLE_PLAIN, series->event);
		grid_format(grid, shift->percent > 0 ? STYLE_HOT : STYLE_GOOD, "%+.1f%%",
			    shift->percent);
		grid_format(grid, STYLE_PLAIN, "%+.1f%% to %+.1f%%", shift->low, shift->high);
		grid_text(grid, STYLE_NAME, culprit(labels, shift));
		if (shift->explained)
			grid_format(grid, STYLE_PLAIN, "%.0f%%", 100 * shift->explained);
		else
			grid_text(grid, STYLE_PLAIN, "");
	}
	fputc('\n', out);
	grid_print(grid, out);
}

static json_t *series_json(const struct series *series)
{
	return json_pack("{so so ss}", "benchmark", json_text_or_null(series->benchmark), "event",
			 json_text(series->event), "unit", unit_names[series->unit]);
}

static json_t *shift_json(const struct history *history, const struct shift *shift)
{
	json_t *object = series_json(&history->series.items[shift->series]);

	json_object_update_new(object,
			       json_pack("{so so so so ss so so sf}", "commit",
					 json_text(history->commits[shift->commit].name),
					 "change_percent", json_real_or_null(shift->percent), "low",
					 json_real_or_null(shift->low), "high",
					 json_real_or_null(shift->high), "verdict",
					 shift->percent > 0 ? "slower" : "faster", "function",
					 json_text_or_null(shift->function), "module",
					 json_text_or_null(shift->module), "explained_percent",
					 round(100 * shift->explained)));
	return object;
}

void history_print_json(const struct history *history, FILE *out)
{
	json_t *commits = json_array(), *all = json_array(), *changes = json_array();

	for (unsigned i = 0; i < history->commit_count; i++)
		json_array_append_new(commits, json_text(history->commits[i].name));
	for_each(series, &history->series) {
		json_t *object = series_json(series), *values = json_array();

		for (unsigned i = 0; i < history->commit_count; i++)
			json_array_append_new(values, json_real_or_null(series->values[i]));
		json_object_set_new(object, "values", values);
		json_array_append_new(all, object);
	}
	for_each(shift, &history->shifts)
		json_array_append_new(changes, shift_json(history, shift));

	g_autoptr(json_t) object = json_pack(
		"{so so sf so so}", "commits", commits, "per", json_text_or_null(history->per),
		"confidence_percent", 100 * (1 - history->risk), "changes", changes, "series", all);

	format_json_line(object, out);
}

/* Like fprintf, but every string among the arguments stays text. */
#define put(out, ...)                                                           \
	do {                                                                    \
		g_autofree char *markup = g_markup_printf_escaped(__VA_ARGS__); \
		g_autofree char *valid = g_utf8_make_valid(markup, -1);         \
		fputs(valid, out);                                              \
	} while (0)

static double x_of(const struct history *history, double commit)
{
	return LEFT + commit * (CHART_WIDTH - LEFT - MARGIN) / (history->commit_count - 1);
}

static void draw_chart(const struct history *history, const struct series *series,
		       struct labels *labels, FILE *out)
{
	double low = INFINITY, high = 0;
	unsigned last = history->commit_count - 1;

	for (unsigned i = 0; i <= last; i++) {
		low = fmin(low, series->values[i]);
		high = fmax(high, series->values[i]);
	}
	if (!high)
		return;
	put(out, "<h2>%s%s%s</h2>\n<svg viewBox='0 0 %d %d' role='img'>\n", series->benchmark ?: "",
	    series->benchmark ? ": " : "", series->event, CHART_WIDTH, CHART_HEIGHT);
	put(out, "<text x='0' y='%d'>%s</text><text x='0' y='%d'>%s</text>\n", MARGIN + 4,
	    format_weight(high, series->unit).text, CHART_HEIGHT - MARGIN,
	    format_weight(low, series->unit).text);
	put(out, "<text x='%d' y='%d'>%s</text><text x='%d' y='%d' text-anchor='end'>%s</text>\n",
	    LEFT, CHART_HEIGHT - 2, history->commits[0].name, CHART_WIDTH - MARGIN,
	    CHART_HEIGHT - 2, history->commits[last].name);
	for (unsigned i = 0; i <= last; i++) {
		double part = (high - series->values[i]) / (high - low ?: 1);

		if (!isnan(part))
			put(out,
			    "<circle cx='%.1f' cy='%.1f' r='3'><title>%s: %s</title></circle>\n",
			    x_of(history, i), MARGIN + part * (CHART_HEIGHT - 2 * MARGIN - 4),
			    history->commits[i].name,
			    format_weight(series->values[i], series->unit).text);
	}
	for_each(shift, &history->shifts)
		if (&history->series.items[shift->series] == series)
			put(out, "<path class='%s' d='M%.1f 0V%d'/>\n",
			    shift->percent > 0 ? "slower" : "faster",
			    x_of(history, shift->commit - 0.5), CHART_HEIGHT - MARGIN);
	fputs("</svg>\n", out);
	for_each(shift, &history->shifts)
		if (&history->series.items[shift->series] == series)
			put(out, "<p class='%s'>%+.1f%% at <b>%s</b>%s<code>%s</code></p>\n",
			    shift->percent > 0 ? "slower" : "faster", shift->percent,
			    history->commits[shift->commit].name, shift->explained ? ", in " : "",
			    shift->explained ? culprit(labels, shift) : "");
}

void history_print_page(const struct history *history, FILE *out)
{
	g_autofree char *heading = summary(history);
	g_autoptr(labels_t) labels = label_shifts(history);
	g_autofree bool *shifted = g_new0(bool, history->series.count);

	put(out,
	    "<!doctype html><html lang='en'><meta charset='utf-8'><title>sep history</title>\n"
	    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	    "<style>:root{color-scheme:light dark}body{font:14px system-ui;max-width:60em;margin:auto;padding:1em}"
	    "h2{font-size:1.1em}text{font-size:11px;fill:currentColor}circle{fill:#48c}path{stroke:currentColor}"
	    ".slower{color:#d43}.faster{color:#295}</style>\n<h1>History</h1><p>%s</p>\n",
	    heading);
	for_each(shift, &history->shifts)
		shifted[shift->series] = true;
	for (int wanted = 1; wanted >= 0; wanted--)
		for (uint32_t i = 0; i < history->series.count; i++)
			if (shifted[i] == wanted)
				draw_chart(history, &history->series.items[i], labels, out);
}
