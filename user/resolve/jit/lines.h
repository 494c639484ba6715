/* The source positions of one piece of JIT code, from whichever form its runtime gave them in. */
#pragma once

#include "binary/position.h"
#include "resolve/jit/names.h"
#include "resolve/jit/nettrace.h"

/* From `offset` up to the next stretch; a depth of 0 is code that has no line. */
struct line_stretch {
	uint64_t offset;
	uint32_t first, depth; /* in `positions`, innermost first */
};

struct line_table {
	ARRAY(struct line_stretch) stretches;
	ARRAY(struct position) positions;
};

/* What the line tables of one process share. */
struct line_context {
	struct pool strings;
	const struct announcements *all;
	struct nettrace *trace;
	int root; /* of the process, for its assemblies; -1 if there is no trace */
	struct v8_index *v8; /* made when first needed */
	GHashTable *pdbs; /* by module */
	bool lacks_pdb;
};

/* Stretches must be added in order. One that begins where the last one does replaces it. */
void line_table_add(struct line_table *table, uint32_t offset, const struct position *positions,
		    uint32_t depth);
void line_table_free(struct line_table *table);

void lines_from_jitdump(struct line_table *table, const struct announcement *code);
void lines_from_v8(struct line_table *table, struct line_context *context,
		   const struct announcement *code, const struct jit_name *name);
void lines_from_frames(struct line_table *table, struct line_context *context,
		       const struct announcement *code);
void lines_from_pdb(struct line_table *table, struct line_context *context,
		    const struct managed_method *method);

void v8_index_free(struct v8_index *index);
