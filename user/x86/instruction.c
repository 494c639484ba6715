#include "x86/instruction.h"

#include <string.h>

#include "base/table.h"
#include "x86/instruction_zydis.h"

/*
 * Instructions that begin with the same prefixes, opcode, ModRM and SIB differ only in their
 * targets. What they share is an encoding, found through a tree with a level for each byte. An
 * entry is 0 where nothing is known, the number of the next level's row, or a leaf: LEAF, the
 * encoding's number, and its length, so that a sweep can go on without waiting for the rest.
 */
enum { LEAF = 0x8000, LENGTH_BITS = 4, MOST_ENCODINGS = LEAF >> LENGTH_BITS, MOST_ROWS = 4096 };

struct row {
	uint16_t entries[256];
};

struct decoder {
	ZydisDecoder zydis;
	ARRAY(struct row) rows;
	TABLE(struct instruction) encodings;
	struct instruction learnt; /* the latest, which there may have been no room to remember */
	uint64_t address_mask;
};

struct decoder *decoder_new(bool is_32_bit)
{
	struct decoder *decoder = g_new0(struct decoder, 1);

	start_zydis(&decoder->zydis, is_32_bit);
	array_resize(&decoder->rows, 1);
	decoder->address_mask = is_32_bit ? UINT32_MAX : UINT64_MAX;
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	if (!decoder)
		return;
	array_free(&decoder->rows);
	table_free(&decoder->encodings);
	g_free(decoder);
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return FLOW_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return FLOW_CALL;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
	case ZYDIS_MNEMONIC_SYSRET:
	case ZYDIS_MNEMONIC_SYSEXIT:
		return FLOW_STOP;
	case ZYDIS_MNEMONIC_XEND:
		return FLOW_NEXT;
	default:
		return decoded->meta.category == ZYDIS_CATEGORY_COND_BR ? FLOW_CONDITIONAL
									: FLOW_NEXT;
	}
}

static bool is_serial(const ZydisDecodedInstruction *decoded, unsigned traits)
{
	if (decoded->attributes & (ZYDIS_ATTRIB_HAS_LOCK | ZYDIS_ATTRIB_IS_PRIVILEGED) ||
	    traits & (TRAIT_REPEATS | TRAIT_UNMASKS))
		return true;
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSTEM:
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_IO:
	case ZYDIS_CATEGORY_RDRAND:
	case ZYDIS_CATEGORY_RDSEED:
	case ZYDIS_CATEGORY_SERIALIZE:
	case ZYDIS_CATEGORY_WAITPKG:
	case ZYDIS_CATEGORY_VTX:
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
		return true;
	default:
		break;
	}
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_XCHG:
		return traits & TRAIT_MEMORY;
	case ZYDIS_MNEMONIC_CPUID:
	case ZYDIS_MNEMONIC_PAUSE:
	case ZYDIS_MNEMONIC_LFENCE:
	case ZYDIS_MNEMONIC_MFENCE:
	case ZYDIS_MNEMONIC_SFENCE:
	case ZYDIS_MNEMONIC_CLFLUSH:
	case ZYDIS_MNEMONIC_FSIN:
	case ZYDIS_MNEMONIC_FCOS:
	case ZYDIS_MNEMONIC_FSINCOS:
	case ZYDIS_MNEMONIC_FPTAN:
	case ZYDIS_MNEMONIC_FPATAN:
	case ZYDIS_MNEMONIC_FPREM:
	case ZYDIS_MNEMONIC_FYL2X:
	case ZYDIS_MNEMONIC_F2XM1:
		return true;
	default:
		return false;
	}
}

static bool is_near(const ZydisDecodedOperand *operand)
{
	ZydisRegister base = operand->mem.base;

	return operand->mem.index == ZYDIS_REGISTER_NONE &&
	       (base == ZYDIS_REGISTER_NONE || base == ZYDIS_REGISTER_RIP ||
		base == ZYDIS_REGISTER_RSP || base == ZYDIS_REGISTER_ESP);
}

static enum effort effort_of(const ZydisDecodedInstruction *decoded,
			     const ZydisDecodedOperand *operands,
			     const struct instruction *instruction,
			     const ZydisDecodedOperand *memory)
{
	const char *name = ZydisMnemonicGetString(decoded->mnemonic);

	if (is_serial(decoded, instruction->traits))
		return EFFORT_SERIAL;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_DIV || decoded->mnemonic == ZYDIS_MNEMONIC_IDIV)
		return EFFORT_DIVIDE;
	if (strstr(name, "div") || (strstr(name, "sqrt") && !strstr(name, "rsqrt")))
		return EFFORT_ROOT;
	/* Nothing waits for a prefetch. */
	if (memory && !is_near(memory) && !g_str_has_prefix(name, "prefetch"))
		return memory->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? EFFORT_LOAD
									: EFFORT_STORE;
	if (instruction->flow != FLOW_NEXT)
		return EFFORT_BRANCH;
	if (strstr(name, "mul"))
		return EFFORT_ARITHMETIC;
	if (memory)
		return EFFORT_NEAR_MEMORY;
	if (decoded->meta.category != ZYDIS_CATEGORY_DATAXFER && uses_vectors(decoded, operands))
		return EFFORT_ARITHMETIC;
	return EFFORT_TRIVIAL;
}

static unsigned traits_of(const ZydisDecodedInstruction *decoded)
{
	const ZydisAccessedFlags *flags = decoded->cpu_flags;
	unsigned traits = 0;

	if (decoded->attributes &
	    (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
		traits |= TRAIT_REPEATS;
	if (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined))
		traits |= TRAIT_SETS_FLAGS;
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_NOP:
	case ZYDIS_MNEMONIC_INT3:
		return traits | TRAIT_PADDING;
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_TEST:
		return traits | TRAIT_COMPARES;
	case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_POPFQ:
		return traits | TRAIT_UNMASKS;
	case ZYDIS_MNEMONIC_LEA:
		return traits | TRAIT_ADDRESS_ONLY;
	default:
		return traits;
	}
}

static void describe_address(const ZydisDecodedInstruction *decoded,
			     const ZydisDecodedOperand *operand, struct instruction *encoding)
{
	bool relative = operand->mem.base == ZYDIS_REGISTER_RIP;

	if (operand->mem.index != ZYDIS_REGISTER_NONE)
		encoding->traits |= TRAIT_INDEXED;
	if (decoded->raw.disp.size != 32 || operand->mem.segment == ZYDIS_REGISTER_FS ||
	    operand->mem.segment == ZYDIS_REGISTER_GS ||
	    (!relative && operand->mem.base != ZYDIS_REGISTER_NONE))
		return;
	encoding->traits |= TRAIT_REFERS | (relative ? TRAIT_RELATIVE : 0);
	encoding->target_offset = decoded->raw.disp.offset;
	encoding->target_size = 4;
}

static void describe_branch(const ZydisDecodedInstruction *decoded,
			    const ZydisDecodedOperand *operand, struct instruction *encoding)
{
	unsigned opcode_row = decoded->opcode & 0xf0;

	if (decoded->raw.imm[0].is_relative) {
		encoding->traits |= TRAIT_DIRECT | TRAIT_RELATIVE;
		encoding->target_offset = decoded->raw.imm[0].offset;
		encoding->target_size = decoded->raw.imm[0].size / 8;
		if (encoding->flow == FLOW_CONDITIONAL &&
		    (opcode_row == 0x70 || opcode_row == 0x80))
			encoding->detail = decoded->opcode & 0xf;
	} else if (encoding->flow != FLOW_RETURN && operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		encoding->detail = ZydisRegisterGetId(operand->reg.value);
	}
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
				   const ZydisDecodedOperand *operands)
{
	struct instruction encoding = { .length = decoded->length,
					.flow = flow_of(decoded),
					.traits = traits_of(decoded),
					.detail = NO_DETAIL };
	const ZydisDecodedOperand *memory = NULL;

	for (int i = 0; i < decoded->operand_count && !(encoding.traits & TRAIT_PADDING); i++) {
		const ZydisDecodedOperand *operand = &operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !memory) {
			describe_address(decoded, operand, &encoding);
			if (operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN)
				memory = operand;
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			   operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
			   (operand->reg.value == ZYDIS_REGISTER_RSP ||
			    operand->reg.value == ZYDIS_REGISTER_ESP)) {
			encoding.traits |= TRAIT_MOVES_STACK;
		}
	}
	if (memory)
		encoding.traits |= TRAIT_MEMORY;
	if (encoding.flow != FLOW_NEXT && encoding.flow != FLOW_STOP)
		describe_branch(decoded, &operands[0], &encoding);
	encoding.effort = effort_of(decoded, operands, &encoding, memory);
	return encoding;
}

/* How many bytes come before the displacement and the immediates; 0 if later ones matter too. */
static unsigned deciding_bytes(const ZydisDecodedInstruction *decoded)
{
	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW)
		return 0;
	if (decoded->raw.disp.size)
		return decoded->raw.disp.offset;
	return decoded->raw.imm[0].size ? decoded->raw.imm[0].offset : decoded->length;
}

static void remember(struct decoder *decoder, const uint8_t *bytes, unsigned count,
		     const struct instruction *encoding)
{
	uint32_t row = 0;

	if (!count || decoder->encodings.count == MOST_ENCODINGS ||
	    decoder->rows.count + count > MOST_ROWS)
		return;
	for (unsigned i = 0; i + 1 < count; i++) {
		if (!decoder->rows.items[row].entries[bytes[i]]) {
			decoder->rows.items[row].entries[bytes[i]] = decoder->rows.count;
			array_resize(&decoder->rows, decoder->rows.count + 1);
		}
		row = decoder->rows.items[row].entries[bytes[i]];
		if (row & LEAF)
			return;
	}
	decoder->rows.items[row].entries[bytes[count - 1]] =
		LEAF | table_intern(&decoder->encodings, *encoding) << LENGTH_BITS |
		encoding->length;
}

static const struct instruction *learn(struct decoder *decoder, const uint8_t *bytes, size_t size)
{
	static const struct instruction invalid = {
		.length = 1, .flow = FLOW_STOP, .traits = TRAIT_INVALID, .detail = NO_DETAIL
	};
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;

	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder->zydis, bytes, size, &decoded, operands)))
		return &invalid;
	decoder->learnt = describe(&decoded, operands);
	remember(decoder, bytes, deciding_bytes(&decoded), &decoder->learnt);
	return &decoder->learnt;
}

/* Valid until the next call. */
static inline const struct instruction *encoding_at(struct decoder *decoder, const uint8_t *bytes,
						    size_t size, unsigned *length)
{
	const struct row *rows = decoder->rows.items;
	unsigned entry = rows->entries[*bytes];

	for (size_t i = 1; entry - 1 < LEAF - 1 && i < size; i++)
		entry = rows[entry].entries[bytes[i]];
	*length = entry % (1 << LENGTH_BITS);
	if (G_LIKELY(entry & LEAF && *length <= size))
		return &decoder->encodings.items[(entry - LEAF) >> LENGTH_BITS];

	const struct instruction *encoding = learn(decoder, bytes, size);

	*length = encoding->length;
	return encoding;
}

static int64_t signed_number(const uint8_t *bytes, unsigned size)
{
	int32_t wide;
	int16_t narrow;

	if (size == 1)
		return (int8_t)*bytes;
	if (size == 2) {
		memcpy(&narrow, bytes, sizeof(narrow));
		return narrow;
	}
	memcpy(&wide, bytes, sizeof(wide));
	return wide;
}

static inline void find_target(const struct decoder *decoder, const uint8_t *bytes,
			       uint64_t address, struct instruction *instruction)
{
	if (!instruction->target_size)
		return;
	instruction->target =
		signed_number(bytes + instruction->target_offset, instruction->target_size);
	if (instruction->traits & TRAIT_RELATIVE)
		instruction->target += address + instruction->length;
	instruction->target &= decoder->address_mask;
}

void decoder_read(struct decoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
		  struct instruction *instruction)
{
	unsigned length;

	*instruction = *encoding_at(decoder, bytes, size, &length);
	find_target(decoder, bytes, address, instruction);
}

void decoder_sweep(struct decoder *decoder, const uint8_t *bytes, uint32_t size, uint64_t address,
		   uint8_t *starts, uint8_t mark, landmark_list *landmarks)
{
	enum { STRIDE = 1024 };
	uint32_t first = landmarks->count;

	for (uint32_t at = 0; at < size;) {
		array_reserve(landmarks, STRIDE + 1);

		struct landmark *next = landmarks->items + landmarks->count;

		/* Each is stored, and most are overwritten: a branch would be mispredicted. */
		for (uint32_t end = MIN(at + STRIDE, size), length; at < end; at += length) {
			const struct instruction *found =
				encoding_at(decoder, bytes + at, size - at, &length);

			*next = (struct landmark){ .instruction = *found, .offset = at };
			next += (found->flow | found->target_size) != 0;
			if (starts)
				starts[at] = mark;
		}
		landmarks->count = next - landmarks->items;
	}
	for (struct landmark *found = landmarks->items + first;
	     found < landmarks->items + landmarks->count; found++)
		find_target(decoder, bytes + found->offset, address + found->offset,
			    &found->instruction);
}
