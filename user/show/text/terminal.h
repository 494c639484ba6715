/* Standard output as a terminal: its width, colour (NO_COLOR, CLICOLOR_FORCE) and the pager. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_HOT, STYLE_WARM, STYLE_GOOD, STYLE_NAME };

/* Takes the width and colour from another descriptor than standard output. */
void terminal_use(int fd);

/* The columns to fit; 0 when the output is not a terminal and COLUMNS is unset: no limit. */
unsigned terminal_width(void);

/* The escape sequence that begins a style, or "" when colour is off. */
const char *terminal_style(enum style style);
/* The style for a share of the total, from 0 to 100. */
enum style terminal_heat(double percent);

/* Breaks at spaces to fit the terminal, and indents what follows the first line. */
void terminal_print_wrapped(FILE *out, enum style style, const char *text);
void terminal_printf(FILE *out, enum style style, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Sends standard output through the user's pager, if it is a terminal. */
void terminal_page(void);
/* Flushes standard output and waits for the pager. False if the output could not be written. */
bool terminal_finish(void);
