/* Counts the stacks that are not whole, and gives each cause its note. A zeroed one is empty. */
#pragma once

#include "store/recording.h"

/* Why the outer frames of a stack are missing. */
enum cut {
	CUT_NONE,
	CUT_COPY_ENDS,
	CUT_HOLE,
	CUT_LEAN,
	CUT_SEEN_LATE,
	CUT_CHAIN_ENDS,
	CUT_TOO_MANY_FRAMES,
	CUT_SIGNAL_STACK,
	CUT_BRANCHES_END,
	CUT_NOT_CAPTURED,
	CUT_NO_MAPPING,
	CUT_IN_KERNEL,
	CUT_JIT_GONE,
	/* The notes on these name the modules in which the stacks stopped. */
	CUT_NO_FRAME_POINTER,
	CUT_NO_TABLE,
	CUT_NO_GO_TABLE,
	CUT_NO_JIT_RULE,
	CUT_TABLE_MISLEADS,
	CUT_SWITCHING,
	CUT_GO_SWITCHING,
	CUT_NO_FILE,
	CUT_REASONS
};

/* Why a caller is, or may be, missing from the middle of one. */
enum gap { GAP_NONE, GAP_NO_FRAME_POINTER, GAP_NO_TABLE, GAP_NO_CALL, GAP_UNCHECKED, GAP_REASONS };

enum { MOST_FRAMES = 1 << 17, MOST_MODULES_IN_NOTE = 3 };

struct cuts {
	struct cut_count {
		uint64_t stacks;
		const char *modules[MOST_MODULES_IN_NOTE]; /* the first that were seen */
		bool has_more_modules;
	} by_reason[CUT_REASONS];
	uint64_t gaps[GAP_REASONS];
	uint64_t faults, faults_noted;
};

/* `path` is that of the module in which the stack stopped. */
void cuts_add(struct cuts *cuts, enum cut cut, const char *path);
void cuts_add_gap(struct cuts *cuts, enum gap gap);

/* Brings info.cut_stacks and info.gapped_stacks, and the notes on them, up to date. */
void cuts_account(struct cuts *cuts, struct recording *recording, bool live);
