/*
 * Finds the callers of a sample in user mode. Frame by frame it uses the best that there is:
 * unwind tables, then a scan of the code, then the frame pointer. Where it cannot be sure it stops
 * and says why.
 */
#pragma once

#include "reduce/record.h"
#include "reduce/site.h"

/* Why the outer frames of a stack are missing. */
enum cut {
	CUT_NONE,
	CUT_COPY_ENDS,
	CUT_HOLE,
	CUT_CHAIN_ENDS,
	CUT_NO_FRAME_POINTER,
	CUT_NO_RULE,
	CUT_NO_FILE,
	CUT_SIGNAL_STACK,
	CUT_BRANCHES_END,
	CUT_NOT_CAPTURED,
	CUT_IN_KERNEL,
	CUT_REASONS
};

/* Among the frames: one caller or more is missing here. */
enum { FRAME_GAP = 0 };

struct unwinder {
	struct sites sites;
	/* The location of an address in the sample's process, or 0 unless it is in code. */
	uint32_t (*locate)(void *context, uint64_t address, uint16_t flags);
	void *context;

	/* The result: locations, innermost first. They include the sample's own only in a kernel.
	 */
	ARRAY(uint32_t) frames;
	uint32_t bytes_needed; /* of the stack's copy; UINT32_MAX if that was too short */
	bool has_gap;
	bool unchecked; /* it follows a frame pointer out of code that could not be read */
};

enum cut unwind(struct unwinder *unwinder, const struct record *record);
