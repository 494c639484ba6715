/* Adds names, lines, code and the skid correction to a recording. */
#pragma once

#include "elf/search.h"
#include "store/recording.h"

/* What to work out beyond function names. A stored recording has everything. */
enum {
	/* Lines and inlined frames. They make a report on javac's perf.data five times as slow. */
	RESOLVE_LINES = 1 << 0,
	RESOLVE_SKID = 1 << 1,
	RESOLVE_CODE = 1 << 2, /* the bytes, line tables and labels of sampled functions */
	RESOLVE_KEEP_SOURCES = 1 << 3, /* copy sampled source files to the user's cache */
	RESOLVE_ALL = (1 << 4) - 1,
};

struct resolve_options {
	unsigned parts;
	struct search_paths search;
	/* A descriptor for each module, opened while it was mapped, or -1. NULL after the fact. */
	const int *module_files;
};

/*
 * Fills recording->names and sets `named`. Whatever cannot be named gets a reason, and a note on
 * the topic "names"; missing lines get one on "lines", and missing code one on "code". Names that
 * the recording already has are kept where nothing better is found.
 */
bool resolve_recording(struct recording *recording, const struct resolve_options *options,
		       GError **error);
