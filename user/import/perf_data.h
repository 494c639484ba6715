/* Reads a perf.data (a file, pipe or directory, compressed or not) into a recording in memory. */
#pragma once

#include "elf/search.h"
#include "store/recording.h"

/* Whether the path begins as a perf.data does. "-" and pipes are taken to. */
bool perf_data_detect(const char *path);

/* Adds the names while the modules' files are open, as a collector's hook does. */
typedef bool perf_data_namer(void *context, struct recording *recording, const int *module_files,
			     GError **error);

/* What to keep, beyond the totals at each location. Each costs time or memory. */
enum { PERF_DATA_TIMES = 1 << 0, PERF_DATA_STACKS = 1 << 1 };

/* A damaged file gives its whole records, with a note. */
struct recording *perf_data_read(const char *path, unsigned keep, const struct search_paths *search,
				 perf_data_namer *name, void *context, GError **error);
