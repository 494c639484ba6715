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

/* Whether a row is among the first `limit` of its event. */
bool comparison_within_limit(const struct comparison *comparison, const struct changed_row *row,
			     unsigned limit);

/* A stack's frames with `separator` between them. The caller frees it. */
char *comparison_stack_text(const struct changed_row *row, const char *separator);

/* One comparison, for people: in a terminal, or as Markdown. */
void comparison_print_text(FILE *out, const struct comparison *comparison, bool markdown,
			   unsigned limit);
