/* Where files that have moved may be. */
#pragma once

#include "elf/file.h"

/* Each is a NULL-ended list, or NULL. */
struct search_paths {
	char **binaries, **sources;
	char **mappings; /* "OLD=NEW" prefixes */
	bool debuginfod; /* its servers may be asked about any file */
	bool resolving; /* the user asked for missing names, which lets them be asked about some */
};

/* Fails, as a usage error, on a place that does not exist or a mapping that is not one. */
bool search_paths_check(const struct search_paths *search, GError **error);

/* An empty list of paths to try. */
static inline GPtrArray *candidates_new(void)
{
	return g_ptr_array_new_with_free_func(g_free);
}

/*
 * Adds `path` under each mapping that fits it, then every tail of it, longest first, under each
 * of the directories. A file given as a directory stands for itself.
 */
void candidates_add_moved(GPtrArray *candidates, const char *path, char *const *directories,
			  char *const *mappings);

/* Adds DIRECTORY/.build-id/xx/yyyy followed by `suffix`, unless the id is not one. */
void candidates_add_by_id(GPtrArray *candidates, const char *directory, const char *build_id,
			  const char *suffix);

/* Whether a binary lies where distributions install theirs. */
bool path_is_packaged(const char *path);

/* Whether text from a recording is a hash or an id in hex, and so safe as part of a path. */
bool is_hex_id(const char *text);

/* A new string: `name` within `directory`, unless it is absolute, without "." and "dir/..". */
char *path_resolve(const char *directory, const char *name);

/* The next two list the paths at which a copy of a file may be, best first. */

/* For a binary that a build id can prove. An id of "" gives only the places that were named. */
GPtrArray *copies_by_id(const struct search_paths *search, const char *path, const char *build_id,
			bool is_vdso);

/* For a file that nothing can prove: only what the user mapped to it, or gave under its name. */
GPtrArray *copies_by_name(const struct search_paths *search, const char *path);

/* Whether a file is the binary with a recorded build id, and not just its debug file. */
bool copy_is_of_build(struct elf_file *file, const char *build_id);
