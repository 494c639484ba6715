// SPDX-License-Identifier: MIT
/*
 * Reads from .eh_frame just what a walk needs: where a frame ends, and where its return address and
 * bp are. libgcc's reader takes kilobytes of stack, makes system calls, and needs a recent glibc.
 * The format is that of DWARF 5, section 6.4, with the changes of the LSB's "Exception Frames".
 */
#include "preload/heap/library.h"

enum { DWARF_BP = 6, DWARF_SP = 7, DWARF_RETURN = 16 };
enum { OP_DEREF = 0x06, OP_FROM_BP = 0x76 };
enum { SORTED_32_BIT_OFFSETS = 0x3b, MOST_REMEMBERED = 4 };

enum instruction {
	NOP,
	ADVANCE_1 = 2,
	ADVANCE_2,
	ADVANCE_4,
	OFFSET_EXTENDED,
	RESTORE_EXTENDED,
	UNDEFINED,
	SAME_VALUE,
	REGISTER,
	REMEMBER_STATE,
	RESTORE_STATE,
	DEF_CFA,
	DEF_CFA_REGISTER,
	DEF_CFA_OFFSET,
	DEF_CFA_EXPRESSION,
	EXPRESSION,
	OFFSET_SIGNED,
	DEF_CFA_SIGNED,
	DEF_CFA_OFFSET_SIGNED,
	VALUE_OFFSET,
	VALUE_OFFSET_SIGNED,
	VALUE_EXPRESSION,
	ARGUMENTS_SIZE = 0x2e,
	/* These have an operand in their low six bits. */
	ADVANCE = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
};

enum place { UNCHANGED, BELOW_TOP, AT_BP, NOWHERE, ELSEWHERE };

struct saved {
	int16_t place, offset;
};

struct row {
	int32_t top;
	enum rule_kind kind;
	struct saved bp, return_address;
};

struct reader {
	const uint8_t *at;
	int64_t ahead; /* bytes of code from the current row's start to the address */
	int32_t code_unit, data_unit;
	uint32_t remembered;
	struct row row, initial, memory[MOST_REMEMBERED];
};

static uint64_t fixed(struct reader *reader, unsigned size)
{
	uint64_t value = 0;

	for (unsigned i = 0; i < size; i++)
		value |= (uint64_t)*reader->at++ << 8 * i;
	return value;
}

static int64_t leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0, weight = 1;
	uint8_t byte;

	do {
		byte = *reader->at++;
		value += (byte & 0x7f) * weight;
		weight <<= 7;
	} while (byte & 0x80);
	return is_signed && byte & 0x40 ? value - weight : value;
}

static unsigned encoded_size(uint8_t encoding)
{
	return encoding & 7 ? 1 << ((encoding & 7) - 1) : 8;
}

static void save(struct reader *reader, uint64_t column, enum place place, int64_t offset)
{
	struct saved saved = { .place = offset == (int16_t)offset ? place : ELSEWHERE,
			       .offset = offset };

	if (column == DWARF_BP)
		reader->row.bp = saved;
	else if (column == DWARF_RETURN)
		reader->row.return_address = saved;
}

static void restore(struct reader *reader, uint64_t column)
{
	struct saved saved =
		column == DWARF_BP ? reader->initial.bp : reader->initial.return_address;

	save(reader, column, saved.place, saved.offset);
}

static void measure_from(struct reader *reader, uint64_t column)
{
	reader->row.kind = column == DWARF_SP	? RULE_FROM_SP
			   : column == DWARF_BP ? RULE_FROM_BP
						: RULE_ODD;
}

/* Compilers use two, both where they realign the stack: *(bp - N) for the top, and bp for bp. */
static void take_expression(struct reader *reader, enum instruction instruction)
{
	uint64_t column = instruction == DEF_CFA_EXPRESSION ? 0 : leb128(reader, false);
	uint64_t size = leb128(reader, false);
	const uint8_t *end = reader->at + size;
	bool from_bp = size && *reader->at++ == OP_FROM_BP;
	int64_t offset = from_bp ? leb128(reader, true) : 0;

	if (instruction == DEF_CFA_EXPRESSION) {
		bool known = from_bp && reader->at + 1 == end && *reader->at == OP_DEREF;

		reader->row.kind = known ? RULE_REALIGNED : RULE_ODD;
		reader->row.top = -offset;
	} else {
		bool known = instruction == EXPRESSION && from_bp && !offset && reader->at == end;

		save(reader, column, known ? AT_BP : ELSEWHERE, 0);
	}
	reader->at = end;
}

/* False if the instruction cannot be followed. */
static bool step(struct reader *reader)
{
	uint8_t byte = *reader->at++;
	enum instruction instruction = byte >= ADVANCE ? byte & RESTORE : byte;
	uint64_t column = byte & ~RESTORE;

	switch (instruction) {
	case NOP:
		return true;
	case ADVANCE:
		reader->ahead -= column * reader->code_unit;
		return true;
	case ADVANCE_1 ... ADVANCE_4:
		reader->ahead -= fixed(reader, encoded_size(byte - 1)) * reader->code_unit;
		return true;
	case OFFSET_EXTENDED:
	case OFFSET_SIGNED:
		column = leb128(reader, false);
		__attribute__((fallthrough));
	case OFFSET:
		save(reader, column, BELOW_TOP,
		     leb128(reader, instruction == OFFSET_SIGNED) * reader->data_unit);
		return true;
	case RESTORE_EXTENDED:
	case RESTORE:
		restore(reader, instruction == RESTORE ? column : (uint64_t)leb128(reader, false));
		return true;
	case UNDEFINED:
	case SAME_VALUE:
		save(reader, leb128(reader, false), instruction == UNDEFINED ? NOWHERE : UNCHANGED,
		     0);
		return true;
	case REGISTER:
	case VALUE_OFFSET:
	case VALUE_OFFSET_SIGNED:
		save(reader, leb128(reader, false), ELSEWHERE, 0);
		__attribute__((fallthrough));
	case ARGUMENTS_SIZE:
		leb128(reader, false);
		return true;
	case REMEMBER_STATE:
		if (reader->remembered == MOST_REMEMBERED)
			return false;
		reader->memory[reader->remembered++] = reader->row;
		return true;
	case RESTORE_STATE:
		if (!reader->remembered)
			return false;
		reader->row = reader->memory[--reader->remembered];
		return true;
	case DEF_CFA_REGISTER:
		measure_from(reader, leb128(reader, false));
		return true;
	case DEF_CFA:
		measure_from(reader, leb128(reader, false));
		__attribute__((fallthrough));
	case DEF_CFA_OFFSET:
		reader->row.top = leb128(reader, false);
		return true;
	case DEF_CFA_SIGNED:
		measure_from(reader, leb128(reader, false));
		__attribute__((fallthrough));
	case DEF_CFA_OFFSET_SIGNED:
		reader->row.top = leb128(reader, true) * reader->data_unit;
		return true;
	case DEF_CFA_EXPRESSION:
	case EXPRESSION:
	case VALUE_EXPRESSION:
		take_expression(reader, instruction);
		return true;
	default:
		return false;
	}
}

/* Follows instructions up to the address, or to the end of the entry that they are in. */
static bool run(struct reader *reader, const uint8_t *entry)
{
	const uint8_t *end = entry + 4 + *(const uint32_t *)entry;

	while (reader->at < end && reader->ahead >= 0)
		if (!step(reader))
			return false;
	return true;
}

static union rule rule_from(const struct row *row)
{
	int saved_bp = row->bp.place == BELOW_TOP ? -row->bp.offset : 0;
	union rule rule = { .kind = row->kind, .top = row->top / 8, .saved_bp = saved_bp / 8 };

	if (row->return_address.place == NOWHERE)
		return (union rule){ .kind = RULE_OUTERMOST };
	if (row->return_address.place != BELOW_TOP || row->return_address.offset != -8 ||
	    row->bp.place == ELSEWHERE ||
	    (row->bp.place == AT_BP) != (row->kind == RULE_REALIGNED) || row->top <= 0 ||
	    rule.top * 8 != row->top || rule.saved_bp * 8 != saved_bp)
		return (union rule){ .kind = RULE_ODD };
	return rule;
}

struct common {
	uint8_t address_size;
	bool has_data, is_signal;
};

/* Leaves the reader at the common entry's instructions. */
static struct common read_common(struct reader *reader, const uint8_t *entry)
{
	const char *letters = (const char *)entry + 9;
	struct common common = { .address_size = 8, .has_data = *letters == 'z' };

	reader->at = (const uint8_t *)letters + text_length(letters) + 1;
	reader->code_unit = leb128(reader, false);
	reader->data_unit = leb128(reader, true);
	reader->at++; /* the return address's column */

	uint64_t size = common.has_data ? leb128(reader, false) : 0;
	const uint8_t *data = reader->at;

	for (; *letters; letters++) {
		if (*letters == 'R')
			common.address_size = encoded_size(*data++);
		else if (*letters == 'P')
			data += 1 + encoded_size(*data);
		else if (*letters == 'L')
			data++;
		common.is_signal |= *letters == 'S';
	}
	reader->at += size;
	return common;
}

union rule cfi_rule(const uint8_t *index, uintptr_t address)
{
	if (!index || encoded_size(index[2]) != 4 || index[3] != SORTED_32_BIT_OFFSETS)
		return (union rule){ .kind = RULE_NO_CFI };

	const uint32_t *count = (const void *)(index + 4 + encoded_size(index[1]));
	const struct {
		int32_t code, entry;
	} *table = (const void *)(count + 1);
	int64_t wanted = address - (uintptr_t)index;
	uint32_t low = 0;

	for (uint32_t high = *count; low < high;) {
		uint32_t middle = (low + high) / 2;

		if (table[middle].code <= wanted)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low--)
		return (union rule){ .kind = RULE_NO_CFI };

	/* An entry: its length, the distance to its common entry, its code's start and size. */
	const uint8_t *entry = index + table[low].entry;
	const uint8_t *common_entry = entry + 4 - ((const uint32_t *)entry)[1];
	struct reader reader = { .ahead = wanted - table[low].code, .row.kind = RULE_ODD };
	struct common common = read_common(&reader, common_entry);
	bool understood = run(&reader, common_entry);

	reader.initial = reader.row;
	reader.at = entry + 8 + common.address_size;
	if ((uint64_t)reader.ahead >= fixed(&reader, common.address_size))
		return (union rule){ .kind = RULE_NO_CFI };
	if (common.is_signal)
		return (union rule){ .kind = RULE_SIGNAL };

	uint64_t skipped = common.has_data ? leb128(&reader, false) : 0;

	reader.at += skipped;
	return understood && run(&reader, entry) ? rule_from(&reader.row)
						 : (union rule){ .kind = RULE_ODD };
}
