/* A history's shifts as text or JSON, or as a page with a chart of each series. */
#pragma once

#include <stdio.h>

#include "compare/history.h"

void history_print_text(const struct history *history, FILE *out);
void history_print_json(const struct history *history, FILE *out);
void history_print_page(const struct history *history, FILE *out);
