/*
 * Most samples repeat an earlier one in all that a recording keeps, but for time and weight.
 * Recognising them is several times cheaper than locating and unwinding them again.
 */
#pragma once

#include "reduce/record.h"

struct reducer;
struct program;

enum { REPEAT_STACK_WORDS = 8 };

/* With the words of the stack, all that decides a sample's rows. It has no padding. */
struct repeat_key {
	uint64_t ip;
	uint64_t context; /* a hash of the pid, the chain, and where the stack and its frame are */
	uint32_t tid, era;
	uint16_t event_type, flags;
	uint32_t state; /* what matters of the registers */
};

struct repeat {
	struct repeat_key key;
	uint32_t point, stack, thread, mark;
	struct program *program; /* NULL until the slot is filled */
	uint32_t stack_size;
	uint64_t words[REPEAT_STACK_WORDS];
};

struct repeats {
	struct repeat *slots;
	uint32_t era; /* goes up with every record that is not a sample */
};

/*
 * The slot for a sample, or NULL if it is not of a kind that repeats. Unless the slot holds a
 * repeat of it, its `program` is now NULL.
 */
struct repeat *repeats_find(struct reducer *reducer, const struct record *record);

/* Adds the record's sample to the recording, with the rows that the slot holds. */
void repeat_store(struct reducer *reducer, const struct repeat *repeat,
		  const struct record *record);

static inline void repeat_fill(struct repeat *repeat, struct program *program,
			       const struct sample *sample)
{
	repeat->program = program;
	repeat->point = sample->point;
	repeat->stack = sample->stack;
	repeat->thread = sample->thread;
	repeat->mark = sample->mark;
}
