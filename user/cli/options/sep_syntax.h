/* Command lines that were written for Intel's `sep`. */
#pragma once

#include "base/error.h"

/* Whether the first argument is spelled as one of its options: a word after a single dash. */
bool is_sep_syntax(const char *first);

/* The same command line in sepctl's terms, or NULL. */
GStrv sep_syntax_translate(char **argv, GError **error);
