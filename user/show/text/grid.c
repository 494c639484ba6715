#include "show/text/grid.h"

#include <string.h>

#include "show/text/format.h"

enum { GAP = 2, NARROWEST = 12, WIDEST_PADDING = 100 };
#define ELLIPSIS "..."

struct grid_column {
	enum grid_fit fit;
	unsigned width;
};

struct cell {
	const char *text;
	unsigned width;
	enum style style;
};

struct grid {
	ARRAY(struct grid_column) columns;
	ARRAY(struct cell) cells; /* the headings come first */
	GStringChunk *texts;
};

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
	grid_text(grid, STYLE_BOLD, heading);
}

void grid_text(struct grid *grid, enum style style, const char *text)
{
	g_autofree char *safe = text_printable(text);
	struct grid_column *column = &grid->columns.items[grid->cells.count % grid->columns.count];
	struct cell cell = { .text = g_string_chunk_insert(grid->texts, safe),
			     .width = text_width(safe),
			     .style = style };

	column->width = MAX(column->width, cell.width);
	array_push(&grid->cells, cell);
}

void grid_format(struct grid *grid, enum style style, const char *format, ...)
{
	g_autofree char *text = FORMATTED(format);

	grid_text(grid, style, text);
}

/* Takes from whichever column of names is widest, until the line fits. */
static void narrow(struct grid *grid, unsigned width)
{
	uint64_t total = 0;

	for_each(column, &grid->columns) {
		column->width = MIN(column->width, width);
		total += column->width + GAP;
	}
	for (; total > width + GAP; total--) {
		struct grid_column *widest = NULL;

		for_each(column, &grid->columns)
			if (column->fit != GRID_NUMBER &&
			    column->width > (widest ? widest->width : NARROWEST))
				widest = column;
		if (!widest)
			return;
		widest->width--;
	}
}

/* Appends as much of the text as fits, and returns the width that it took. */
static unsigned append_shortened(GString *line, const char *text, struct grid_column column)
{
	bool keep_end = column.fit == GRID_PATH;
	const char *end = text + strlen(text), *edge = keep_end ? end : text;
	unsigned width = strlen(ELLIPSIS);

	while (edge != (keep_end ? text : end)) {
		const char *next = keep_end ? g_utf8_prev_char(edge) : g_utf8_next_char(edge);
		unsigned more = 1 + g_unichar_iswide(g_utf8_get_char(MIN(edge, next)));

		if (width + more > column.width)
			break;
		width += more;
		edge = next;
	}
	if (keep_end)
		g_string_append(g_string_append(line, ELLIPSIS), edge);
	else
		g_string_append(g_string_append_len(line, text, edge - text), ELLIPSIS);
	return width;
}

static void append_cell(GString *line, struct cell cell, struct grid_column column, bool last)
{
	bool styled = cell.style != STYLE_PLAIN && cell.width;

	if (column.fit == GRID_NUMBER)
		format_pad(line, column.width - MIN(cell.width, column.width));
	if (styled)
		g_string_append(line, terminal_style(cell.style));
	if (cell.width > column.width && column.fit != GRID_NUMBER)
		cell.width = append_shortened(line, cell.text, column);
	else
		g_string_append(line, cell.text);
	if (styled)
		g_string_append(line, terminal_style(STYLE_PLAIN));
	if (last)
		return;

	/* In a file nothing is shortened, but one long name must not stretch every line. */
	unsigned room = column.fit == GRID_NUMBER ? 0
			: terminal_width()	  ? column.width
						  : MIN(column.width, WIDEST_PADDING);

	format_pad(line, GAP + room - MIN(cell.width, room));
}

void grid_print(struct grid *grid, FILE *out)
{
	g_autoptr(GString) line = g_string_new(NULL);
	uint32_t across = grid->columns.count;

	if (terminal_width())
		narrow(grid, terminal_width());
	for (uint32_t i = 0; i < grid->cells.count; i++) {
		bool last = i % across == across - 1;

		append_cell(line, grid->cells.items[i], grid->columns.items[i % across], last);
		if (!last)
			continue;
		while (line->len && line->str[line->len - 1] == ' ')
			line->len--;
		format_flush(g_string_append_c(line, '\n'), out);
	}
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
