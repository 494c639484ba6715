/* Aligned columns of text for a terminal. Cells are made printable here. */
#pragma once

#include <stdio.h>

#include "base/array.h"
#include "show/text/terminal.h"

/*
 * No line is wider than the terminal. Text that is too long for its column takes room from those
 * after it, or goes on in the next line; figures that are too many go into further tables.
 */
enum grid_fit {
	GRID_NUMBER, /* right-aligned */
	GRID_LABEL, /* a few words, for which there is always room */
	GRID_NAME, /* never cut */
	GRID_PATH, /* may lose the directories that tell it from no other; may end in ":line" */
	GRID_MODULE, /* a base name, which may lose its version if that tells it from no other */
	GRID_STACK, /* frames between ";", of which it may lose those that tell it from no other */
	GRID_SOURCE, /* "file:line  text", whose text may lose its end */
};

struct grid;

struct grid *grid_new(void);
void grid_column(struct grid *grid, const char *heading, enum grid_fit fit);
/* The column that was just added goes, if names would otherwise be cramped. */
void grid_spare_column(struct grid *grid);
/* For a screen: each row takes one line, and a long name takes its module's room, and then loses
 * its scopes. */
void grid_keep_to_one_line(struct grid *grid);
/* Adds the next cell, row by row. */
void grid_text(struct grid *grid, enum style style, const char *text);
/* The same for a cell that is of another kind than its column of text. */
void grid_cell(struct grid *grid, enum style style, enum grid_fit fit, const char *text);
void grid_format(struct grid *grid, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Prints the grid, and frees it. */
void grid_print(struct grid *grid, FILE *out);
/* The same as a Markdown table, in which STYLE_NAME is code and STYLE_HOT is bold. */
void grid_print_markdown(struct grid *grid, FILE *out);
