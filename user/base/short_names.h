/* The names that people see: the shortest that tell a set of functions, or of paths, apart. */
#pragma once

#include <glib.h>

#include "base/name.h"

/*
 * Returns a name for each function, in order; free them with g_strfreev. A function may be given
 * more than once, and different functions get different names.
 *
 * A name keeps its innermost scope, as in "lexer<…>::scan" or "TimSort.mergeLo". Outer scopes,
 * template arguments and parameters appear only as far as they tell it from another. Namesakes get
 * "@module" (unless `modules_are_shown` beside them), "@file", "@file:line", or without a file
 * "#number". function_fit accepts all of these. Names are not made printable.
 */
GStrv short_names(const struct full_name *functions, size_t count, bool modules_are_shown);
/* The same with nothing left out. */
GStrv long_names(const struct full_name *functions, size_t count, bool modules_are_shown);
/* For a name that is mentioned by itself. The caller frees it. */
char *short_name(const char *full);

/* For each path, where its shortest ending that no other has begins. The caller frees the array. */
const char **short_paths(const char *const *paths, size_t count);
