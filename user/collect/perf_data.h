/* Reads a perf.data, in file or pipe form, compressed or not, into a recording in memory. */
#pragma once

#include "store/recording.h"

/* Whether the path begins as a perf.data does. "-" and pipes are taken to. */
bool perf_data_detect(const char *path);

/* Adds the names while the modules' files are open, as a collector's hook does. */
typedef bool perf_data_namer(void *context, struct recording *recording, const int *module_files,
			     GError **error);

/* Keeps each sample's time only if `timed`. A damaged file gives its whole records, with a note. */
struct recording *perf_data_import(const char *path, bool timed, perf_data_namer *name,
				   void *context, GError **error);
