/*
 * Finds the callers of a sample in user mode. Frame by frame it uses the best that there is:
 * unwind tables, then a scan of the code, then the frame pointer. Where it cannot be sure it stops
 * and says why.
 */
#pragma once

#include "reduce/record.h"
#include "reduce/stacks/cuts.h"
#include "reduce/stacks/site.h"

/* Among the frames: one caller or more is missing here. */
enum { FRAME_GAP = 0 };

struct unwinder {
	struct sites sites;

	/* The result: locations, innermost first. They include the sample's own only in a kernel.
	 */
	ARRAY(uint32_t) frames;
	uint32_t bytes_needed; /* of the stack's copy; UINT32_MAX if that was too short */
	uint32_t last_location; /* that was reached */
	enum gap gap;
};

enum cut unwind(struct unwinder *unwinder, const struct record *record);
