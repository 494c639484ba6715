/* The recordings of the versions to compare: an array of GStrv, the base first; NULL on an error.
 */
#pragma once

#include "base/error.h"

/* Those in a directory that `sepctl bench` made. */
GPtrArray *versions_of_bench(const char *directory, GError **error);
/* Two versions. A directory among the paths stands for the recordings in it. */
GPtrArray *versions_of_paths(char *const *base, char *const *new, GError **error);
