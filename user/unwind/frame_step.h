/* What one instruction does to the registers, the stack and the flow. Private to frame_scan.c. */
#pragma once

#include "unwind/frame_scan.h"

enum { GENERAL_REGISTERS = 16, NO_REGISTER = -1 };

enum step_kind {
	STEP_OTHER, /* it leaves unknown values in the `written` registers */
	STEP_PUSH,
	STEP_POP,
	STEP_LEAVE,
	STEP_MOVE,
	STEP_LOAD_ADDRESS,
	STEP_ADD, /* `amount` to the first operand */
	STEP_CALL,
	STEP_RETURN, /* and pops `amount` more */
	STEP_JUMP, /* by `amount` */
	STEP_BRANCH, /* likewise, or not */
	STEP_DEAD_END, /* a trap, an indirect jump, or bytes that are no instruction */
};

struct step_operand {
	int32_t displacement;
	int8_t number; /* in DWARF, of the register or the base; NO_REGISTER with an index */
	bool is_memory, is_64_bit;
};

struct step {
	int32_t amount;
	struct step_operand first, second;
	uint16_t written;
	uint8_t kind; /* enum step_kind */
	uint8_t length;
	bool is_system_call;
};

/* Each thread remembers the steps that it has decoded, since neighbouring scans overlap. */
struct step step_at(const struct code_source *code, uint64_t address);
