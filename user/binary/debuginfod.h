/* Files from the debuginfod servers that the user has named in DEBUGINFOD_URLS, if any. */
#pragma once

enum debuginfod_kind { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE, DEBUGINFOD_SOURCE };

/* The path of the file in debuginfod's cache, or NULL. The caller frees it. */
char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source);
