/* A table that comes out either as a terminal's grid or as Markdown. */
#pragma once

#include "show/text/grid.h"

struct sheet;

struct sheet *sheet_new(bool markdown);
void sheet_column(struct sheet *sheet, const char *heading, enum grid_fit fit);
/* Adds the next cell, row by row. In Markdown, STYLE_NAME is code and STYLE_HOT is bold. */
void sheet_cell(struct sheet *sheet, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Prints the sheet, and frees it. */
void sheet_print(struct sheet *sheet, FILE *out);

/* Text that Markdown shows as it is, in a table too; as code if asked. The caller frees it. */
char *markdown_text(const char *text, bool as_code);
