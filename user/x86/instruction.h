/* x86 instructions: what each does to the flow of control, what it may cost, and how it reads. */
#pragma once

#include <stdbool.h>

#include "base/array.h"

enum flow {
	FLOW_NEXT,
	FLOW_CONDITIONAL,
	FLOW_JUMP,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_STOP, /* a trap, a change of mode, or bytes that are no instruction */
};

/* Kinds of instruction that take a similar time. */
enum effort {
	EFFORT_TRIVIAL, /* a cycle at most */
	EFFORT_BRANCH,
	EFFORT_ARITHMETIC, /* a few cycles: multiplication, floating point, vectors */
	EFFORT_NEAR_MEMORY, /* the stack or a fixed address, which are seldom out of the cache */
	EFFORT_STORE,
	EFFORT_LOAD,
	EFFORT_DIVIDE,
	EFFORT_ROOT, /* and floating-point division */
	EFFORT_SERIAL, /* locked, fenced, microcoded, or a way into the kernel */
	EFFORT_COUNT
};

enum {
	TRAIT_DIRECT = 1 << 0, /* a branch to `target` */
	TRAIT_REFERS = 1 << 1, /* `target` is an address that a memory operand spells out */
	TRAIT_MEMORY = 1 << 2, /* it reads or writes memory, the stack included */
	TRAIT_REPEATS = 1 << 3, /* a string instruction, which can be interrupted part-way */
	TRAIT_PADDING = 1 << 4,
	TRAIT_SETS_FLAGS = 1 << 5,
	TRAIT_COMPARES = 1 << 6, /* it can fuse with a conditional jump that follows */
	TRAIT_MOVES_STACK = 1 << 7,
	TRAIT_UNMASKS = 1 << 8, /* it lets in the interrupts that were held back */
	TRAIT_INDEXED = 1 << 9, /* its memory operand has an index register */
	TRAIT_ADDRESS_ONLY = 1 << 10, /* lea */
	TRAIT_RELATIVE = 1 << 11, /* `target` is encoded as a distance */
	TRAIT_INVALID = 1 << 12,
};

enum { NO_DETAIL = 0xff };

struct instruction {
	uint64_t target;
	uint16_t traits;
	uint8_t length;
	uint8_t flow; /* enum flow */
	uint8_t effort; /* enum effort */
	/* A conditional jump's condition code, or the register that a jump or call goes through. */
	uint8_t detail;
	uint8_t target_offset, target_size; /* where its bytes spell out `target` */
};

/*
 * One thread's. It remembers the encodings that it has met: with Zydis alone, a report on Python's
 * perf.data takes 75% longer.
 */
struct decoder;
struct decoder *decoder_new(bool is_32_bit);
void decoder_free(struct decoder *decoder);

/* Never fails: a byte that begins no instruction is one with TRAIT_INVALID. `size` is not 0. */
void decoder_read(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		  struct instruction *instruction);

/* An instruction that has a target, or that may not be followed by the next. */
struct landmark {
	struct instruction instruction;
	uint32_t offset;
};

typedef ARRAY(struct landmark) landmark_list;

/*
 * Goes through a run of instructions and appends its landmarks. Unless `starts` is NULL, it has a
 * byte for each of the code's, and gets `mark` wherever an instruction begins.
 */
void decoder_sweep(struct decoder *decoder, const uint8_t *bytes, uint32_t size, uint64_t address,
		   uint8_t *starts, uint8_t mark, landmark_list *landmarks);

static inline bool instruction_falls_through(const struct instruction *instruction)
{
	return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_CONDITIONAL;
}

static inline bool instruction_is_indirect(const struct instruction *instruction, enum flow flow)
{
	return instruction->flow == flow && !(instruction->traits & TRAIT_DIRECT);
}

enum syntax { SYNTAX_ATT, SYNTAX_INTEL };

struct instruction_text {
	char text[128];
};

/* Spelled as objdump spells it, where that differs from Zydis in a way that could mislead. */
struct instruction_text instruction_format(const uint8_t *bytes, size_t size, uint64_t address,
					   bool is_32_bit, enum syntax syntax);
