#include "show/listing/page.h"

#include <string.h>

#include "show/text/fit.h"

enum { PERCENT_WIDTH = 8, TAB_STOP = 8, NARROWEST_TEXT = 16 };
/* Figures leave this much for an address, arrows and an instruction. */
enum { ROOM_FOR_TEXT = 42 };

static bool includes_more(const struct annotation *annotation)
{
	for_each(tally, &annotation->tallies)
		if (tally->inclusive.count != tally->self.count)
			return true;
	return false;
}

static bool shows_raw(const struct listing_page *page, uint32_t column)
{
	return !page->brief && page->annotation->annotator->columns.items[column].corrected;
}

static unsigned column_width(const struct listing_page *page, uint32_t column)
{
	unsigned counts = !page->brief + shows_raw(page, column);

	return PERCENT_WIDTH * (1 + page->inclusive) + counts * page->count_widths.items[column] +
	       1;
}

static bool leaves_room(unsigned width)
{
	return !terminal_width() || width + ROOM_FOR_TEXT <= terminal_width();
}

static char *column_name(const struct listing_page *page, uint32_t column)
{
	g_autofree char *name = listing_column_name(page->annotation->annotator, column);

	return page->numbered ? g_strdup_printf("[%u]", column + 1) : text_printable(name);
}

void page_init(struct listing_page *page, struct listing *listing,
	       const struct annotation *annotation, GString *out)
{
	uint32_t columns = listing->annotator->columns.count;
	unsigned width = 0;

	*page = (struct listing_page){ .listing = listing,
				       .annotation = annotation,
				       .out = out,
				       .inclusive = includes_more(annotation) };
	for (uint32_t column = 0; column < columns; column++) {
		const struct tally *all = &annotation->listed->tallies[column];
		size_t digits = strlen(text_count(MAX(all->self.count, all->raw.count)).text);

		array_push(&page->count_widths, MAX(digits, strlen("Samples")) + 1);
		width += column_width(page, column);
	}
	page->brief = !leaves_room(width);
	for (uint32_t column = 0; columns > 1 && column < columns; column++) {
		g_autofree char *name = column_name(page, column);

		page->numbered |= text_width(name) >= column_width(page, column);
	}
}

bool page_next_columns(struct listing_page *page)
{
	page->first = page->end;
	page->width = 0;
	while (page->end < page->count_widths.count &&
	       (!page->width || leaves_room(page->width + column_width(page, page->end))))
		page->width += column_width(page, page->end++);
	return page->width;
}

static void right_aligned(GString *out, unsigned width, const char *text)
{
	format_pad(out, (int)width - (int)text_width(text));
	g_string_append(out, text);
}

static void column_names(struct listing_page *page)
{
	for (uint32_t column = page->first; column < page->end; column++) {
		g_autofree char *name = column_name(page, column);

		right_aligned(page->out, column_width(page, column), name);
	}
	g_string_append_c(page->out, '\n');
}

void page_headings(struct listing_page *page)
{
	g_string_append(page->out, terminal_style(STYLE_BOLD));
	if (page->count_widths.count > 1)
		column_names(page);
	for (uint32_t column = page->first; column < page->end; column++) {
		if (page->inclusive)
			right_aligned(page->out, PERCENT_WIDTH, "Total");
		right_aligned(page->out, PERCENT_WIDTH, page->inclusive ? "Self" : "Share");
		if (!page->brief)
			right_aligned(page->out, page->count_widths.items[column], "Samples");
		g_string_append_c(page->out, ' ');
		if (shows_raw(page, column))
			right_aligned(page->out, page->count_widths.items[column], "Raw");
	}
}

static double part_of_function(const struct listing_page *page, const struct tally *tallies,
			       uint32_t column)
{
	const struct tally *all = &page->annotation->listed->tallies[column];

	return 100.0 * tallies[column].self.weight / MAX(all->self.weight, 1);
}

enum style page_heat(const struct listing_page *page, uint32_t tallies)
{
	double most = 0;

	for (uint32_t column = page->first; tallies && column < page->end; column++)
		most = MAX(most,
			   part_of_function(page, annotation_tallies(page->annotation, tallies),
					    column));
	return most ? terminal_heat(most) : STYLE_PLAIN;
}

static void percent(GString *out, const struct annotation_column *column, struct total part)
{
	if (part.count)
		g_string_append_printf(out, "%*.2f%%", PERCENT_WIDTH - 1,
				       total_percent(part, column->total));
	else
		format_pad(out, PERCENT_WIDTH);
}

static void count(GString *out, unsigned width, uint64_t samples)
{
	right_aligned(out, width, samples ? text_count(samples).text : "");
}

/* Whether enough of a tally's samples are shared or doubtful to say so. */
static bool is_notable(const struct tally *tally, uint64_t some)
{
	return some && some * 4 >= tally->self.count;
}

static void column_figures(struct listing_page *page, const struct tally *tallies, uint32_t number)
{
	const struct annotation_column *column =
		&page->annotation->annotator->columns.items[number];
	const struct tally *tally = &tallies[number];
	unsigned width = page->count_widths.items[number];
	GString *out = page->out;

	if (page->inclusive)
		percent(out, column, tally->inclusive);
	g_string_append(out,
			terminal_style(terminal_heat(part_of_function(page, tallies, number))));
	percent(out, column, tally->self);
	if (!page->brief)
		count(out, width, tally->self.count);
	g_string_append_c(out, is_notable(tally, tally->doubtful) ? '?'
			       : is_notable(tally, tally->shared) ? '~'
								  : ' ');
	g_string_append(out, terminal_style(STYLE_PLAIN));
	if (!shows_raw(page, number))
		return;
	g_string_append(out, terminal_style(STYLE_DIM));
	count(out, width, tally->raw.count);
	g_string_append(out, terminal_style(STYLE_PLAIN));
}

void page_tallies(struct listing_page *page, const struct tally *tallies)
{
	for (uint32_t column = page->first; column < page->end; column++)
		column_figures(page, tallies, column);
}

void page_figures(struct listing_page *page, uint32_t tallies)
{
	if (tallies)
		page_tallies(page, annotation_tallies(page->annotation, tallies));
	else
		format_pad(page->out, page->width);
}

static char *without_tabs(const char *text)
{
	GString *spaced = g_string_sized_new(strlen(text));

	for (; *text; text++) {
		if (*text == '\t')
			format_pad(spaced, TAB_STOP - spaced->len % TAB_STOP);
		else
			g_string_append_c(spaced, *text);
	}
	return g_string_free(spaced, FALSE);
}

unsigned page_room(const struct listing_page *page, unsigned used)
{
	unsigned taken = page->width + used;

	return terminal_width() ? MAX(terminal_width(), taken + NARROWEST_TEXT) - taken : UINT_MAX;
}

void page_end_row(struct listing_page *page, unsigned used, enum style style, const char *text)
{
	g_autofree char *spaced = without_tabs(text);
	g_autofree char *safe = text_printable(spaced);
	g_autofree char *fitted = fit_beginning(safe, page_room(page, used));
	GString *out = page->out;

	g_string_append(out, terminal_style(style));
	g_string_append(out, fitted);
	g_string_append(out, terminal_style(STYLE_PLAIN));
	while (out->len && out->str[out->len - 1] == ' ')
		g_string_truncate(out, out->len - 1);
	g_string_append_c(out, '\n');
}

void listing_append_wrapped(GString *out, enum style style, const char *text)
{
	g_autofree char *safe = text_printable(text);
	g_autofree char *wrapped = fit_wrapped(safe, terminal_width());

	g_string_append_printf(out, "%s%s%s\n", terminal_style(style), wrapped,
			       terminal_style(STYLE_PLAIN));
}

void page_path(struct listing_page *page, unsigned used, const char *path)
{
	g_autofree char *safe = text_printable(path);
	g_autofree char *fitted = fit_ending(safe, page_room(page, used));

	page_end_row(page, used, STYLE_BOLD, fitted);
}

void page_line(struct listing_page *page, enum style style, const char *format, ...)
{
	g_autofree char *text = FORMATTED(format);

	listing_append_wrapped(page->out, style, text);
}
