/* Aligned columns of text for a terminal. Cells are made printable here. */
#pragma once

#include <stdio.h>

#include "base/array.h"
#include "show/text/terminal.h"

enum grid_fit {
	GRID_NUMBER, /* right-aligned, never shortened */
	GRID_NAME, /* loses its end if the line is too wide */
	GRID_PATH, /* loses its beginning */
};

struct grid;

struct grid *grid_new(void);
void grid_column(struct grid *grid, const char *heading, enum grid_fit fit);
/* Adds the next cell, row by row. */
void grid_text(struct grid *grid, enum style style, const char *text);
void grid_format(struct grid *grid, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Prints the grid, and frees it. */
void grid_print(struct grid *grid, FILE *out);
/* The same as a Markdown table, in which STYLE_NAME is code and STYLE_HOT is bold. */
void grid_print_markdown(struct grid *grid, FILE *out);
