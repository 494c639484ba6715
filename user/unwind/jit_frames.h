/*
 * The unwind tables in one process's jitdump, by address and time. Stacks are unwound as they are
 * sampled, so the file is followed as it grows.
 */
#pragma once

#include "unwind/cfi_rule.h"

struct jit_frames;

/*
 * Reads through its own copy of `fd`. Unless `timed`, the newest table at an address counts.
 * `inherited`, if given, is what the process had until now, and is taken over.
 */
struct jit_frames *jit_frames_open(int fd, bool timed, struct jit_frames *inherited);
/* What a child that is forked at `time` inherits; NULL if `parent` is. */
struct jit_frames *jit_frames_fork(struct jit_frames *parent, uint64_t time);
void jit_frames_free(struct jit_frames *frames);

/* An answer, and how long it holds. A zeroed one holds for no time. */
struct jit_cover {
	const struct jit_table *table; /* NULL if the code has none */
	uint64_t offset; /* of the address in its code */
	uint64_t loads_seen, until;
};

/* Brings `cover` up to date for an address at a time. Returns whether its table has changed. */
bool jit_frames_cover(struct jit_frames *frames, uint64_t address, uint64_t time,
		      struct jit_cover *cover);

/* CFI_NONE unless it has a table that describes the address. */
struct cfi_rule jit_cover_rule(const struct jit_cover *cover);
