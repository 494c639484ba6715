#include "show/text/grid.h"

#include <string.h>

#include "show/text/fit.h"
#include "show/text/format.h"

enum { GAP = 2, NARROWEST = 10, ROOM_FOR_NAMES = 30, WIDEST_PADDING = 60 };

struct grid_column {
	enum grid_fit fit;
	unsigned natural; /* the width of its widest cell */
	bool is_spare, is_blank;
	bool shown; /* in the table that is being printed, with this width */
	unsigned width;
};

struct cell {
	const char *text;
	unsigned width, least; /* whole, and without all that it may lose */
	enum style style;
	enum grid_fit fit;
	const char *kept; /* what tells it from the others; see fit.h */
};

struct grid {
	ARRAY(struct grid_column) columns;
	ARRAY(struct cell) cells; /* the headings come first */
	GStringChunk *texts;
	bool one_line;
};

#define for_each_cell_in(cell, grid, column)                                               \
	for (struct cell *cell = (grid)->cells.items + ((column) - (grid)->columns.items); \
	     cell < (grid)->cells.items + (grid)->cells.count; cell += (grid)->columns.count)

struct grid *grid_new(void)
{
	struct grid *grid = g_new0(struct grid, 1);

	grid->texts = g_string_chunk_new(1 << 16);
	return grid;
}

static void grid_free(struct grid *grid)
{
	array_free(&grid->columns);
	array_free(&grid->cells);
	g_string_chunk_free(grid->texts);
	g_free(grid);
}

void grid_column(struct grid *grid, const char *heading, enum grid_fit fit)
{
	array_push(&grid->columns, (struct grid_column){ fit });
	grid_cell(grid, STYLE_BOLD, fit == GRID_NUMBER ? fit : GRID_NAME, heading);
	array_last(&grid->columns)->is_blank = true;
}

void grid_spare_column(struct grid *grid)
{
	array_last(&grid->columns)->is_spare = true;
}

void grid_keep_to_one_line(struct grid *grid)
{
	grid->one_line = true;
}

static struct grid_column *next_column(const struct grid *grid)
{
	return &grid->columns.items[grid->cells.count % grid->columns.count];
}

static bool is_blank(const char *text)
{
	return !*text || !strcmp(text, "-");
}

void grid_cell(struct grid *grid, enum style style, enum grid_fit fit, const char *text)
{
	g_autofree char *safe = text_printable(text);
	struct grid_column *column = next_column(grid);
	struct cell cell = { .text = g_string_chunk_insert(grid->texts, safe),
			     .width = text_width(safe),
			     .style = style,
			     .fit = fit };

	cell.least = cell.width;
	column->natural = MAX(column->natural, cell.width);
	column->is_blank &= is_blank(safe);
	array_push(&grid->cells, cell);
}

void grid_text(struct grid *grid, enum style style, const char *text)
{
	grid_cell(grid, style, next_column(grid)->fit, text);
}

void grid_format(struct grid *grid, enum style style, const char *format, ...)
{
	g_autofree char *text = FORMATTED(format);

	grid_text(grid, style, text);
}

/* Without what it may lose, as far as it takes to fit. */
static char *shortened(const struct cell *cell, unsigned room)
{
	if (cell->width <= room)
		return g_strdup(cell->text);
	switch (cell->fit) {
	case GRID_PATH:
		return fit_path(cell->text, cell->kept, room);
	case GRID_MODULE:
		return g_strdup_printf("%.*s%s", (int)(cell->kept - cell->text), cell->text,
				       *cell->kept ? ELLIPSIS : "");
	case GRID_STACK:
		return fit_stack(cell->text, cell->kept, room);
	case GRID_SOURCE:
		return fit_source(cell->text, room);
	default:
		return g_strdup(cell->text);
	}
}

static void find_what_is_kept(struct grid *grid, const struct grid_column *column,
			      enum grid_fit fit)
{
	ARRAY(const char *) texts = { 0 };
	uint32_t n = 0;

	for_each_cell_in(cell, grid, column)
		if (cell->fit == fit)
			array_push(&texts, cell->text);

	g_autofree const char **kept =
		fit == GRID_PATH     ? fit_path_endings(texts.items, texts.count)
		: fit == GRID_MODULE ? fit_module_versions(texts.items, texts.count)
				     : fit_stack_frames(texts.items, texts.count, grid->texts);

	for_each_cell_in(cell, grid, column)
		if (cell->fit == fit)
			cell->kept = kept[n++];
	array_free(&texts);
}

static void measure_cells(struct grid *grid, const struct grid_column *column)
{
	for (enum grid_fit fit = GRID_PATH; fit <= GRID_STACK; fit++)
		find_what_is_kept(grid, column, fit);
	for_each_cell_in(cell, grid, column) {
		g_autofree char *least = cell->fit > GRID_NAME ? shortened(cell, 0) : NULL;

		cell->least = least ? MIN(text_width(least), cell->width) : cell->width;
	}
}

static bool is_flexible(const struct grid_column *column)
{
	return column->fit >= GRID_NAME;
}

/* A name that comes first can always have a line to itself, above its figures. */
static unsigned narrowest(const struct grid *grid, const struct grid_column *column)
{
	return column == grid->columns.items && !grid->one_line ? GAP : NARROWEST;
}

/* Of the columns that are shown, if flexible ones were narrowed to `flexible`, or as far as can be.
 */
static unsigned width_with(const struct grid *grid, unsigned flexible)
{
	unsigned total = 0;

	for_each(column, &grid->columns)
		if (column->shown)
			total += GAP + MIN(column->natural,
					   is_flexible(column)
						   ? MAX(flexible, narrowest(grid, column))
						   : UINT_MAX);
	return total - MIN(total, GAP);
}

/*
 * Takes from whichever column has the fewest cells that mind, until the line fits. Returns how many
 * cells are then too long for their columns.
 */
static uint32_t narrow(struct grid *grid, unsigned width)
{
	unsigned across = grid->columns.count, total = width_with(grid, width);
	/* For each column and width, the cells that need at least that. */
	g_autofree uint32_t *needing = g_new0(uint32_t, (size_t)across * (width + 2));
	uint32_t cramped = 0;

#define NEEDING(column, room) needing[((column)-grid->columns.items) * (width + 2) + (room)]
	for_each(column, &grid->columns) {
		column->width = MIN(column->natural, width);
		for_each_cell_in(cell, grid, column)
			NEEDING(column, MIN(cell->least, width + 1))++;
		for (unsigned room = width + 1; room--;)
			NEEDING(column, room) += NEEDING(column, room + 1);
	}
	for (; total > width; total--) {
		struct grid_column *best = NULL;

		for_each(column, &grid->columns)
			if (column->shown && is_flexible(column) &&
			    column->width > narrowest(grid, column) &&
			    (!best ||
			     (COMPARE(NEEDING(column, column->width), NEEDING(best, best->width))
				      ?: COMPARE(best->width, column->width)) < 0))
				best = column;
		if (!best)
			break;
		best->width--;
	}
	for_each(column, &grid->columns)
		cramped += column->shown ? NEEDING(column, column->width + 1) : 0;
	return cramped;
}

/* A row, as it is laid out on one line or more. */
struct pen {
	GString *text;
	unsigned width; /* of the terminal; UINT_MAX if there is none */
	unsigned used; /* of the present line */
	bool one_line;
};

static void write_at(struct pen *pen, unsigned start, enum style style, const char *text,
		     size_t length)
{
	g_autofree char *piece = g_strndup(text, length);

	if (pen->used && start < pen->used + GAP) {
		g_string_append_c(pen->text, '\n');
		pen->used = 0;
	}
	format_pad(pen->text, start - pen->used);
	if (style)
		g_string_append(pen->text, terminal_style(style));
	g_string_append(pen->text, piece);
	if (style)
		g_string_append(pen->text, terminal_style(STYLE_PLAIN));
	pen->used = start + text_width(piece);
}

/* Further lines hang under the name, past any branches of a tree. */
static void write_wrapped(struct pen *pen, unsigned start, enum style style, const char *text)
{
	g_autofree char *branches = g_strndup(text, fit_indent_length(text));
	unsigned last_start = pen->width - MIN(pen->width, 2 * NARROWEST);
	unsigned hanging = MIN(start + text_width(branches) + GAP, last_start);

	if (start + NARROWEST > pen->width || text_width(branches) + NARROWEST > pen->width - start)
		start = 0;
	for (; *text; start = hanging, text += strspn(text, " ")) {
		size_t length = fit_line_length(text, pen->width - start);

		if (start == hanging && pen->used)
			pen->used = pen->width;
		write_at(pen, start, style, text, length);
		text += length;
	}
}

static void write_cell(struct pen *pen, const struct cell *cell, const struct grid_column *column,
		       unsigned start, bool is_last)
{
	unsigned next = pen->used ? pen->used + GAP : 0;
	bool unlimited = pen->width == UINT_MAX;

	if (column->fit == GRID_NUMBER)
		start += column->width - MIN(cell->width, column->width);
	if (column->fit == GRID_NUMBER && start + cell->width <= pen->width) {
		write_at(pen, unlimited ? MAX(start, next) : start, cell->style, cell->text,
			 strlen(cell->text));
		return;
	}

	g_autofree char *text = shortened(cell, unlimited ? UINT_MAX : column->width);
	unsigned width = text_width(text), latest = pen->width - MIN(width, pen->width);

	if (next <= latest && (start <= latest || is_last) && width <= pen->width) {
		write_at(pen, CLAMP(start, next, latest), cell->style, text, strlen(text));
	} else if (pen->one_line) {
		g_autofree char *ending = fit_name(text, pen->width - MIN(start, pen->width));

		/* A name goes before its module. */
		if (!is_last)
			write_at(pen, start, cell->style, ending, strlen(ending));
	} else if (is_last && cell->fit == GRID_MODULE &&
		   g_str_has_prefix(cell[-1].text, cell->text)) {
		return; /* the module of "libz.so.1+0x2f10" is not worth a line */
	} else if (is_last && width <= pen->width / 2) {
		write_at(pen, MIN(start, latest), cell->style, text, strlen(text));
	} else {
		write_wrapped(pen, start, cell->style, text);
	}
}

static bool has_figures(const struct grid *grid, const struct cell *row)
{
	for_each(column, &grid->columns)
		if (column->shown && !is_flexible(column) &&
		    !is_blank(row[column - grid->columns.items].text))
			return true;
	return false;
}

static void print_table(const struct grid *grid, bool is_further, FILE *out)
{
	g_autoptr(GString) text = g_string_new(is_further ? "\n" : "");
	struct pen pen = { .text = text,
			   .width = terminal_width() ?: UINT_MAX,
			   .one_line = grid->one_line && terminal_width() };
	const struct grid_column *first_text = NULL, *last = NULL;

	for_each(column, &grid->columns) {
		last = column->shown ? column : last;
		first_text = first_text ?: is_flexible(column) ? column : NULL;
	}
	for (uint32_t n = 0; n < grid->cells.count; n += grid->columns.count) {
		const struct cell *cell = &grid->cells.items[n];
		unsigned start = 0;

		if (is_further && !has_figures(grid, cell))
			continue;
		for_each(column, &grid->columns) {
			if (column->shown && cell->width)
				write_cell(&pen, cell, column, start,
					   column == last && column != first_text);
			start += column->shown ? column->width + GAP : 0;
			cell++;
		}
		format_flush(g_string_append_c(text, '\n'), out);
		pen.used = 0;
	}
}

/* Each table has all the columns of text, and as many of the figures as leave room for them. */
static void print_in_parts(struct grid *grid, unsigned width, FILE *out)
{
	struct grid_column *next = grid->columns.items, *end = next + grid->columns.count;

	for (bool is_further = false; next < end; is_further = true) {
		unsigned figures = 0;

		for_each(column, &grid->columns)
			column->shown = is_flexible(column) && !column->is_spare;
		for (; next < end; next++) {
			if (is_flexible(next) || next->is_blank || next->is_spare)
				continue;
			next->shown = true;
			if (figures++ && width_with(grid, MIN(ROOM_FOR_NAMES, width / 5)) > width) {
				next->shown = false;
				break;
			}
		}
		narrow(grid, width);
		print_table(grid, is_further, out);
		if (grid->one_line)
			break;
	}
}

/* A few rows may run over; more are worth a spare column, from the right. */
static void drop_spares(struct grid *grid, unsigned width)
{
	uint32_t few = grid->cells.count / grid->columns.count / 10;

	/* COLUMNS may be anything. */
	width = MIN(width, width_with(grid, UINT_MAX));
	for (uint32_t n = grid->columns.count;
	     narrow(grid, width) > few || width_with(grid, 0) > width;) {
		while (n && !grid->columns.items[n - 1].is_spare)
			n--;
		if (!n)
			break;
		grid->columns.items[--n].shown = false;
	}
}

void grid_print(struct grid *grid, FILE *out)
{
	unsigned width = terminal_width();

	for_each(column, &grid->columns) {
		column->shown = true;
		/* Without a limit nothing is lost, but one long name must not stretch every line.
		 */
		column->width = MIN(column->natural, WIDEST_PADDING);
	}
	if (width && width_with(grid, UINT_MAX) > width)
		for_each(column, &grid->columns)
			measure_cells(grid, column);
	if (width)
		drop_spares(grid, width);
	if (width && width_with(grid, 0) > width)
		print_in_parts(grid, width, out);
	else
		print_table(grid, false, out);
	grid_free(grid);
}

void grid_print_markdown(struct grid *grid, FILE *out)
{
	for_each(cell, &grid->cells) {
		uint32_t printed = cell - grid->cells.items + 1;
		const char *stress = cell->style == STYLE_HOT && *cell->text ? "**" : "";
		g_autofree char *text = markdown_text(cell->text, cell->style == STYLE_NAME);
		g_autoptr(GString) safe = g_string_new(text);

		/* A bar ends a cell even within code; readers disagree on one after two
		 * backslashes. */
		g_string_replace(safe, "\\|", "\\ |", 0);
		g_string_replace(safe, "|", "\\|", 0);
		fprintf(out, "| %s%s%s %s", stress, safe->str, stress,
			printed % grid->columns.count ? "" : "|\n");
		if (printed != grid->columns.count)
			continue;
		for_each(column, &grid->columns)
			fputs(column->fit == GRID_NUMBER ? "|--:" : "|---", out);
		fputs("|\n", out);
	}
	grid_free(grid);
}
