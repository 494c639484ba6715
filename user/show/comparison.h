/* Comparisons as text, Markdown, CSV or JSON. */
#pragma once

#include <stdio.h>

#include "compare/compare.h"

enum comparison_format { COMPARISON_TEXT, COMPARISON_MARKDOWN, COMPARISON_CSV, COMPARISON_JSON };

/* NULL-ended. */
extern const char *const comparison_format_names[];

/* Each compares another version with the same base. A `limit` of 0 is all rows of each event. */
void comparisons_print(FILE *out, struct comparison *const *comparisons, unsigned count,
		       enum comparison_format format, unsigned limit);

/* The object that docs/comparing.md describes. */
json_t *comparison_json(const struct comparison *comparison, unsigned limit);

/* What a side is called: its command, or else its first file. */
const char *comparison_label(const struct comparison *comparison, enum side side);

/* One change, with `words` for its size, its interval and its verdict as the text has them. */
json_t *comparison_change_json(const struct change *change);
/* Whether one of its notes is a warning, which stands above the figures. */
bool comparison_is_undermined(const struct comparison *comparison, const struct note *by);
