/*
 * Files from the debuginfod servers in DEBUGINFOD_URLS. A request gives away a build id and may
 * take minutes, and distributions set that variable for everybody, so it alone asks for nothing.
 */
#pragma once

#include "elf/search.h"

enum debuginfod_kind { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE, DEBUGINFOD_SOURCE };

/* Whether the user lets the servers be asked about the binary at a path. `search` may be NULL. */
bool debuginfod_may_ask(const struct search_paths *search, const char *binary);

/* The path of the file in debuginfod's cache, or NULL. The caller frees it. */
char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source);
