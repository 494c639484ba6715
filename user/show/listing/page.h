/* One function's text listing as it is written: rows of figures, each with text to its right. */
#pragma once

#include "show/listing/listing.h"
#include "show/text/terminal.h"

struct listing_page {
	struct listing *listing;
	const struct annotation *annotation;
	GString *out;
	bool inclusive; /* some row includes more than its own samples */
	bool brief; /* there is no room for counts of samples */
	bool numbered; /* there is no room for the columns' names */
	ARRAY(unsigned) count_widths; /* for each column */
	uint32_t first, end; /* the columns that are being shown */
	unsigned width; /* of their figures */
};

/* The caller frees `count_widths`. */
void page_init(struct listing_page *page, struct listing *listing,
	       const struct annotation *annotation, GString *out);
/* Goes on to as many further columns as fit, the first ones at first. False if none is left. */
bool page_next_columns(struct listing_page *page);

/* A row begins with one of these two. */
void page_headings(struct listing_page *page);
/* Blanks of the same width if `tallies` is 0. */
void page_figures(struct listing_page *page, uint32_t tallies);
/* The same, from a tally for each column. */
void page_tallies(struct listing_page *page, const struct tally *tallies);

/* What is left of a row, `used` characters after its figures. */
unsigned page_room(const struct listing_page *page, unsigned used);
/* Ends a row, `used` characters after its figures, with text that is made safe and cut to fit. */
void page_end_row(struct listing_page *page, unsigned used, enum style style, const char *text);
/* The same for a path, which loses its beginning. */
void page_path(struct listing_page *page, unsigned used, const char *path);
/* Lines of their own. */
void listing_append_wrapped(GString *out, enum style style, const char *text);
void page_line(struct listing_page *page, enum style style, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* The colour of a row, by its part of the function. */
enum style page_heat(const struct listing_page *page, uint32_t tallies);

void page_assembly(struct listing_page *page, bool with_source);
