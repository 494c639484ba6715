/* A comparison for people to read, in a terminal or as Markdown. */
#pragma once

#include "show/comparison.h"

void comparison_print_text(FILE *out, const struct comparison *comparison, bool markdown,
			   unsigned limit);
