/* Matches the source lines of a function before and after an edit. */
#pragma once

#include "resolve/sources.h"

enum side { BASE, NEW, SIDES };

/* A source line on one side. Its strings last as long as the matcher; `line` is 0 if absent. */
struct source_line {
	const char *file;
	uint32_t line;
	const char *text; /* NULL unless the file is in the cache as it was when profiled */
};

/* A line in terms that both sides share. 0 for code without one. */
struct line_key {
	uint32_t passage, line;
};

struct line_matcher;

/* `search` may be NULL. */
struct line_matcher *line_matcher_new(const struct search_paths *search);
void line_matcher_free(struct line_matcher *matcher);

/*
 * The line of `scope`, which lies within `owner`, a function of the recording whose identity is
 * `identity`. Ask for every line of the base side before any of the new one.
 */
struct line_key line_matcher_key(struct line_matcher *matcher, enum side side,
				 const struct recording *recording, const struct scope *scope,
				 const struct function *owner, uint32_t identity);

struct source_line line_matcher_line(const struct line_matcher *matcher, struct line_key key,
				     enum side side);
