/*
 * Source files, known by the MD5 of the text that was profiled: the compiler's where DWARF gives
 * it, else that of a file that is no newer than the binary. Copies go to the user's cache, never
 * into a recording. Every read is made with the invoking user's rights, and within those of
 * the program's author.
 */
#pragma once

#include "elf/search.h"
#include "store/recording.h"

/*
 * Settles the hashes in the `source_files` of one module, built at the time `built`, and leaves
 * one row for each path. With `copy`, the texts go to the cache.
 */
void sources_settle(struct names *names, struct pool *strings, uint64_t built, uid_t author,
		    const struct search_paths *search, bool copy);

/* The hash of a file of a module, or "". `path` is a string of the recording. */
const char *source_hash(const struct recording *recording, uint32_t module, uint32_t path);

/* Lets the server that gave a module's debug file, and so knows of it, be asked for sources. */
void sources_allow_download(struct recording *recording, const struct module *module);

/*
 * The lines of that file as it was profiled, in UTF-8, from the cache or from wherever it is now.
 * If they cannot be had, the error says why and what to do. `search` may be NULL.
 */
GStrv source_lines(const struct recording *recording, uint32_t module, uint32_t path,
		   const struct search_paths *search, GError **error);

/*
 * Whoever built a program chose the paths of its sources, and whoever owns a symbolic link chose
 * where it leads. Neither may have us show, or copy, a file that they could not read themselves.
 */

/* An author whom nothing is kept from, and one who can read only what everybody can. */
#define AUTHOR_TRUSTED ((uid_t)0)
#define AUTHOR_UNKNOWN ((uid_t)-1)

/* Who can have written an open file. */
uid_t author_of_file(int fd);
/* The author of what was made from the work of two. */
uid_t author_of_both(uid_t first, uid_t second);
