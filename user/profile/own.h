/*
 * Whose code a frame is: the user's, or a library's or runtime's. This is the only code that says.
 * It goes by the module, the source path and the package, so it tells inlined frames apart too.
 */
#pragma once

#include "profile/frames.h"

/* Where a stack has none of the user's frames, the next rank down stands in for them. */
enum rank {
	RANK_SYSTEM, /* the kernel, the system's shared libraries, stubs */
	RANK_RUNTIME, /* a language's standard library and runtime, and installed headers */
	RANK_DEPENDENCY, /* other people's packages that were built with the program */
	RANK_OWN,
};

struct own_code;

/* Borrows both. It is cheap to make, and decides each function once, when first asked. */
struct own_code *own_code_new(const struct recording *recording, const struct charge_rule *rule);
void own_code_free(struct own_code *own);
typedef struct own_code own_code_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(own_code_t, own_code_free)

/* Takes rows of the recording. `module` counts only if `scope` has no function. */
enum rank own_rank(struct own_code *own, uint32_t scope, uint32_t module);

static inline bool frame_is_own(struct own_code *own, const struct frame *frame)
{
	return own_rank(own, frame->scope, frame->module) == RANK_OWN;
}

/* The frames of the highest rank among a scope and those that it is inlined into. */
struct own_part {
	enum rank rank;
	uint32_t scope; /* the innermost: the line under which the rest is folded */
	uint32_t function; /* the outermost's */
};

struct own_part own_part_of(struct own_code *own, uint32_t scope, uint32_t module);

/* Whether a pattern of --own or --system names any module, source file or function. */
bool own_pattern_is_used(const struct recording *recording, const char *pattern);
