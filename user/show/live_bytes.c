#include "show/live_bytes.h"

#include <math.h>
#include <inttypes.h>

#include "base/clock.h"
#include "show/account.h"
#include "show/text/grid.h"

enum { LONGEST_BAR = 40, FIGURES = 48 };

static double seconds_of(const struct live_interval *interval)
{
	return (double)interval->start / SECOND;
}

static void print_text(const live_intervals *intervals, FILE *out)
{
	static const char *const headings[] = { "from", "calls", "allocated", "live" };
	struct grid *grid = grid_new();
	uint64_t highest = 1;
	int longest = terminal_width() ? CLAMP((int)terminal_width() - FIGURES, 4, LONGEST_BAR)
				       : LONGEST_BAR;

	for (size_t i = 0; i < G_N_ELEMENTS(headings); i++)
		grid_column(grid, headings[i], GRID_NUMBER);
	grid_column(grid, "", GRID_NAME);
	for_each(interval, intervals)
		highest = MAX(highest, interval->live);
	for_each(interval, intervals) {
		g_autofree char *bar =
			g_strnfill(lround((double)interval->live / MAX(highest, 1) * longest), '#');

		grid_format(grid, STYLE_PLAIN, "%.2f s", seconds_of(interval));
		grid_text(grid, STYLE_PLAIN, text_count(interval->calls).text);
		grid_text(grid, STYLE_PLAIN, format_weight(interval->bytes, UNIT_BYTES).text);
		grid_text(grid, STYLE_PLAIN, format_weight(interval->live, UNIT_BYTES).text);
		grid_text(grid, interval->live == highest ? STYLE_HOT : STYLE_DIM, bar);
	}
	grid_print(grid, out);
}

static void print_json(const live_intervals *intervals, const struct profile *profile, FILE *out)
{
	g_autoptr(json_t) account = account_json(profile);
	json_t *rows = json_array();

	for_each(interval, intervals)
		json_array_append_new(rows, json_pack("{sfsIsIsI}", "seconds", seconds_of(interval),
						      "calls", (json_int_t)interval->calls, "bytes",
						      (json_int_t)interval->bytes, "live_bytes",
						      (json_int_t)interval->live));
	json_object_set_new(account, "rows", rows);
	format_json_line(account, out);
}

void live_bytes_print(const live_intervals *intervals, const struct profile *profile,
		      enum format format, FILE *out)
{
	if (format == FORMAT_JSON) {
		print_json(intervals, profile, out);
	} else if (format == FORMAT_CSV) {
		account_say_notes(profile);
		fputs("seconds,calls,bytes,live_bytes\n", out);
		for_each(interval, intervals)
			fprintf(out, "%.3f,%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n",
				seconds_of(interval), interval->calls, interval->bytes,
				interval->live);
	} else {
		g_auto(account_t) account = account_begin(profile, out);

		account_print_head(&account);
		print_text(intervals, out);
		account_print_foot(&account);
	}
}
