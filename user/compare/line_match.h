/* Matches the source lines of a function before and after an edit. */
#pragma once

#include "resolve/sources.h"

enum side { BASE, NEW, SIDES };

/* A source line on one side. Its strings last as long as the editions; `line` is 0 if absent. */
struct source_line {
	const char *file;
	uint32_t line;
	const char *text; /* NULL unless the file is in the cache as it was when profiled */
};

/* A line in terms that both sides share. 0 for code without one. */
struct line_key {
	uint32_t passage, line;
};

struct editions;

/* `search` may be NULL. */
struct editions *editions_new(const struct search_paths *search);
void editions_free(struct editions *editions);

/*
 * The line of `scope`, which lies within `owner`, a function of the recording whose identity is
 * `identity`. Ask for every line of the base side before any of the new one.
 */
struct line_key editions_key(struct editions *editions, enum side side,
			     const struct recording *recording, const struct scope *scope,
			     const struct function *owner, uint32_t identity);

struct source_line editions_line(const struct editions *editions, struct line_key key,
				 enum side side);
