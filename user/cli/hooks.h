/* The collector's hooks that several commands use. */
#pragma once

#include "collector/collector.h"

/* The `name` hook of a collector. `search` is a struct search_paths, or NULL. */
bool name_collected(void *search, struct recording *recording, const int *module_files,
		    GError **error);
/* The `started` hook: says why the best source is not in use, if it is not. */
void announce_source(void *unused, struct recording *recording);
