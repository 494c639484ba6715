/* Loops in which every instruction is known, so that what a PMU says of them can be checked. */
#pragma once

#include <stdint.h>

enum {
	/* Enough plain instructions after a cause for the longest skid, and some more. */
	LOOP_FILLERS = 126,
	/* The instructions in an iteration of loop_divide, loop_plain and loop_chase. */
	LOOP_LENGTH = LOOP_FILLERS + 3,
	LOOP_HOPS = 400,
	LOOP_HOP_BYTES = 4,
};

struct loop {
	/* `state` is the loop's own, and carries on from one call to the next. */
	void (*run)(uint64_t iterations, void *state);
	const uint8_t *first, *end; /* the code of one iteration */
};

/* A division, then additions that each wait for the last, then the only branch. */
extern const struct loop loop_divide;
/* The same with one more addition for the division. */
extern const struct loop loop_plain;
/*
 * The same with a load for the division. `state` holds a pointer into a ring of pointers. The last
 * two additions give way to flushing the line, so that the load misses a cache of any size.
 */
extern const struct loop loop_chase;
/* One load of `state`, among a few additions. The load comes first. */
extern const struct loop loop_load;
/* LOOP_HOPS jumps, each over bytes that never run to LOOP_HOP_BYTES on; then two instructions. */
extern const struct loop loop_hop;
/*
 * The first instruction is a branch that goes either way at random. It falls into LOOP_FILLERS
 * additions and two more instructions, and jumps to as many additions again. `state` holds a
 * number.
 */
extern const struct loop loop_guess;

/* One instruction of a kind, waiting for itself or for a few additions. `state` is a word. */
extern const struct loop loop_add, loop_multiply, loop_short_divide, loop_root, loop_lock;
