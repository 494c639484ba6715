/* One HTML file that holds a viewer and all that it shows. The page only filters, sums and draws.
 */
#pragma once

#include <stdio.h>

#include "compare/compare.h"

struct page_request {
	const struct profile *profile;
	/* For each recording, the version that it is a run of; the base is 0. */
	const unsigned *versions;
	bool is_bench;
	bool keys[KEY_COUNT]; /* those that the recordings can serve */
	/* A comparison with the base for each later version; or none, and the reason. */
	GPtrArray *by_function, *by_line;
	const char *not_compared;

	const struct search_paths *search;
	bool with_source;
};

/* *source_files is the number of files whose text is embedded. */
bool page_write(const struct page_request *request, FILE *out, unsigned *source_files,
		GError **error);
