/* The paths at which a copy of a file that has moved may be, best first. */
#pragma once

#include "elf/file.h"
#include "elf/search.h"

/* For a binary that a build id can prove. An id of "" gives only the places that were named. */
GPtrArray *copies_by_id(const struct search_paths *search, const char *path, const char *build_id,
			bool is_vdso);

/* For a file that nothing can prove: only what the user mapped to it, or gave under its name. */
GPtrArray *copies_by_name(const struct search_paths *search, const char *path);

/* Whether a file is the binary with a recorded build id, and not just its debug file. */
bool copy_is_of_build(struct elf_file *file, const char *build_id);
