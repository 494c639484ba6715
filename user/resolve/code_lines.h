/* The source positions of one body of code that has no DWARF. */
#pragma once

#include "base/array.h"
#include "base/pool.h"
#include "dwarf/position.h"

/* From `offset` up to the next range; a depth of 0 is code that has no line. */
struct line_range {
	uint64_t offset;
	uint32_t first, depth; /* in `positions`, innermost first */
};

struct code_lines {
	ARRAY(struct line_range) ranges;
	ARRAY(struct position) positions;
};

/* Ranges must be added in order. One that begins where the last one does replaces it. */
void code_lines_add(struct code_lines *table, uint32_t offset, const struct position *positions,
		    uint32_t depth);
/*
 * As an image's `positions`, for code that begins at `start`. It lowers *end to the next range.
 */
unsigned code_lines_find(const struct code_lines *table, uint64_t start, uint64_t address,
			 struct position found[MOST_INLINE_DEPTH], uint64_t *end);
void code_lines_free(struct code_lines *table);

/* The pool's copy of some text; NULL if it is empty. */
const char *keep_text(struct pool *strings, const char *text, size_t size);
