/* Unwinds on another thread, from what is already known, and changes nothing that is shared. */
#pragma once

#include "reduce/stacks/site.h"

/* The user part of a whole stack. */
struct scouted_stack {
	uint64_t space_version; /* for which it holds; 0 if the scout gave up */
	uint32_t caller; /* the row of `calls` for the outer frames that have one */
	uint32_t count, new_frames[28]; /* the others' locations, outermost first */
};

/* It serves until the recording or the sites next change. */
struct stack_scout *stack_scout_new(const struct sites *sites);
void stack_scout_free(struct stack_scout *scout);

/* Sets `space_version` only if it succeeds. */
void stack_scout_look(struct stack_scout *scout, const struct program *program,
		      const struct record *record, struct scouted_stack *found);
