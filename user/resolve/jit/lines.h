/* The source positions of one piece of JIT code, from whichever form its runtime gave them in. */
#pragma once

#include "dwarf/position.h"
#include "elf/search.h"
#include "resolve/dotnet/nettrace.h"
#include "resolve/jit/names.h"

/* From `offset` up to the next stretch; a depth of 0 is code that has no line. */
struct line_stretch {
	uint64_t offset;
	uint32_t first, depth; /* in `positions`, innermost first */
};

struct code_lines {
	ARRAY(struct line_stretch) stretches;
	ARRAY(struct position) positions;
};

/* What the line tables of one process share. */
struct line_context {
	struct pool strings;
	const struct announcements *all;
	struct nettrace *trace;
	int root; /* of the process, for its assemblies; -1 for ours */
	const struct search_paths *search; /* may be NULL */
	struct v8_index *v8; /* made when first needed */
	GHashTable *pdbs; /* by module */
	bool lacks_pdb;
};

/* Stretches must be added in order. One that begins where the last one does replaces it. */
void code_lines_add(struct code_lines *table, uint32_t offset, const struct position *positions,
		    uint32_t depth);
/*
 * As an image's `positions`, for code that begins at `start`. It lowers *end to the next stretch.
 */
unsigned code_lines_find(const struct code_lines *table, uint64_t start, uint64_t address,
			 struct position found[MOST_INLINE_DEPTH], uint64_t *end);
void code_lines_free(struct code_lines *table);

void lines_from_jitdump(struct code_lines *table, const struct announcement *code);
void lines_from_v8(struct code_lines *table, struct line_context *context,
		   const struct announcement *code, const struct jit_name *name);
void lines_from_frames(struct code_lines *table, struct line_context *context,
		       const struct announcement *code);
void lines_from_pdb(struct code_lines *table, struct line_context *context,
		    const struct managed_method *method);

void v8_index_free(struct v8_index *index);
