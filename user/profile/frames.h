/* Turns locations and stacks into frames. This is the only code that expands inlined ones. */
#pragma once

#include "dwarf/position.h"
#include "profile/profile.h"

/*
 * A function at one of its lines, as rows of a recording. It has no address, so an interpreter's
 * frame is like any other: its location's place has a scope and needs no body.
 */
struct frame {
	uint32_t function; /* 0 if it is not known */
	uint32_t module;
	uint32_t scope; /* its file and line */
	bool inlined; /* into the next frame out */
};

/*
 * Fills `frames` from a scope of a location outwards, such as a hit's, and returns how many.
 * The last is always the real function.
 */
unsigned frames_from(const struct recording *recording, uint32_t location, uint32_t scope,
		     struct frame frames[MOST_INLINE_DEPTH]);

/* All of a location's. */
static inline unsigned frames_at(const struct recording *recording, uint32_t location,
				 struct frame frames[MOST_INLINE_DEPTH])
{
	return frames_from(recording, location, recording->names.places.items[location].scope,
			   frames);
}

/* The line of the real function that a scope is inlined at, or the scope itself. */
uint32_t scope_outermost(const struct recording *recording, uint32_t scope);

/* The function whose code holds the scope. */
static inline uint32_t scope_real_function(const struct recording *recording, uint32_t scope)
{
	return recording->names.scopes.items[scope_outermost(recording, scope)].function;
}

static inline bool run_has_stacks(const struct run *run)
{
	return run->recording->calls.count > 1;
}

static inline uint32_t run_call_count(const struct run *run)
{
	return run->recording->calls.count + run->made_calls.count;
}

/* The innermost call of a hit's stack: its return location, and the rest of the stack. */
static inline const struct call *run_call(const struct run *run, uint32_t stack)
{
	uint32_t recorded = run->recording->calls.count;

	return stack < recorded ? &run->recording->calls.items[stack]
				: &run->made_calls.items[stack - recorded];
}

/* Takes the number of a stack, or 0 for the empty one. Returns that of it and the frame, not 0. */
typedef uint32_t frame_pusher(void *context, uint32_t caller, const struct frame *frame);

/* Rebuilds a run's stacks in a view's own terms, each only once. Set the members above `known`. */
struct stack_builder {
	const struct run *run;
	frame_pusher *push;
	void *context;
	bool no_inlined;
	ARRAY(uint32_t) known, waiting;
};

/* Returns what `push` makes of a hit's stack, location and scope, from the outermost frame in. */
uint32_t stack_build(struct stack_builder *builder, uint32_t stack, uint32_t location,
		     uint32_t scope);
void stack_builder_free(struct stack_builder *builder);
