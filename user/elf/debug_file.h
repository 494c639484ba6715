/* Finds the files that hold a binary's debug information, and refuses those of any other build. */
#pragma once

#include "elf/file.h"
#include "elf/search.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

bool elf_file_has_dwarf(struct elf_file *file);

/*
 * The separate debug file of the binary at `path`, by build id or .gnu_debuglink; or NULL. `file`
 * is NULL if the binary is gone. *refused is set if one of the right name was of another build.
 */
struct elf_file *debug_file_find(struct elf_file *file, const char *path, const char *build_id,
				 const struct search_paths *search, bool *refused);

/* The file in which dwz put what several debug files share. *wanted says whether there is one. */
struct elf_file *debug_file_find_shared(struct elf_file *debug, const struct search_paths *search,
					bool *wanted);

/*
 * Files from the debuginfod servers in DEBUGINFOD_URLS. A request gives away a build id and may
 * take minutes, and distributions set that variable for everybody, so it alone asks for nothing.
 */

enum debuginfod_kind { DEBUGINFOD_DEBUG_FILE, DEBUGINFOD_EXECUTABLE, DEBUGINFOD_SOURCE };

/* Whether the user lets the servers be asked about the binary at a path. `search` may be NULL. */
bool debuginfod_may_ask(const struct search_paths *search, const char *binary);

/* The path of the file in debuginfod's cache, or NULL. The caller frees it. */
char *debuginfod_fetch(enum debuginfod_kind kind, const char *build_id, const char *source);
