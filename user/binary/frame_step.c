#include "binary/frame_step.h"

#include <glib.h>
#include <string.h>

#include "binary/instruction_zydis.h"

enum { REMEMBERED_STEPS = 1 << 14 };

/* Found by address, but trusted only for the same bytes: a JIT reuses its addresses. */
struct remembered {
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	struct step step;
};

/* The DWARF number of the general register that `name` is a part of. */
static int8_t number_of(ZydisRegister name)
{
	static const uint8_t first_eight[] = { CFI_AX, CFI_CX, CFI_DX, CFI_BX,
					       CFI_SP, CFI_BP, CFI_SI, CFI_DI };
	int n = (int)ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name) -
		ZYDIS_REGISTER_RAX;

	return (int8_t)(n < 0 || n >= GENERAL_REGISTERS ? NO_REGISTER : n < 8 ? first_eight[n] : n);
}

static struct step_operand operand_of(const ZydisDecodedOperand *operand)
{
	struct step_operand plain = { .number = NO_REGISTER,
				      .is_memory = operand->type == ZYDIS_OPERAND_TYPE_MEMORY,
				      .is_64_bit = operand->size == 64 };

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		plain.number = number_of(operand->reg.value);
	if (plain.is_memory && operand->mem.index == ZYDIS_REGISTER_NONE) {
		plain.number = number_of(operand->mem.base);
		plain.displacement = (int32_t)operand->mem.disp.value;
	}
	return plain;
}

static bool is_dead_end(const ZydisDecodedInstruction *decoded)
{
	return decoded->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	       decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT ||
	       /* Memory that was never written. */
	       (decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !decoded->opcode &&
		decoded->length == 2 && !decoded->raw.modrm.mod && !decoded->raw.modrm.reg &&
		!decoded->raw.modrm.rm);
}

static enum step_kind kind_of(const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *operands)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_RET:
		return STEP_RETURN;
	case ZYDIS_CATEGORY_CALL:
		return STEP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
		return decoded->raw.imm[0].size ? STEP_BRANCH : STEP_DEAD_END;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return decoded->raw.imm[0].is_relative ? STEP_JUMP : STEP_DEAD_END;
	default:
		break;
	}
	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
		return STEP_PUSH;
	case ZYDIS_MNEMONIC_POP:
		return STEP_POP;
	case ZYDIS_MNEMONIC_LEAVE:
		return STEP_LEAVE;
	case ZYDIS_MNEMONIC_MOV:
		return STEP_MOVE;
	case ZYDIS_MNEMONIC_LEA:
		return STEP_LOAD_ADDRESS;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		return operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? STEP_ADD : STEP_OTHER;
	default:
		return is_dead_end(decoded) ? STEP_DEAD_END : STEP_OTHER;
	}
}

static struct step decode(const uint8_t *bytes, size_t size)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder zydis;

	start_zydis(&zydis, false);
	if (!size || !ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, bytes, size, &decoded, operands)))
		return (struct step){ .kind = STEP_DEAD_END };

	uint64_t amount = decoded.raw.imm[0].value.u;
	struct step step = {
		.amount = (int32_t)(decoded.mnemonic == ZYDIS_MNEMONIC_SUB ? -amount : amount),
		.kind = kind_of(&decoded, operands),
		.length = decoded.length,
		.is_system_call = decoded.meta.category == ZYDIS_CATEGORY_SYSCALL,
	};

	for (unsigned i = 0; i < decoded.operand_count; i++) {
		struct step_operand operand = operand_of(&operands[i]);

		if (i < 2)
			*(i ? &step.second : &step.first) = operand;
		if (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE && !operand.is_memory &&
		    operand.number != NO_REGISTER)
			step.written |= 1u << operand.number;
	}
	return step;
}

struct step step_at(const struct code_source *code, uint64_t address)
{
	static GPrivate own = G_PRIVATE_INIT(g_free);
	struct remembered *all = g_private_get(&own);
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = code->read(code->context, address, bytes, sizeof(bytes));

	if (!all)
		g_private_set(&own, all = g_new0(struct remembered, REMEMBERED_STEPS));

	struct remembered *known = &all[address % REMEMBERED_STEPS];

	if (!known->step.length || known->step.length > size ||
	    memcmp(known->bytes, bytes, known->step.length)) {
		known->step = decode(bytes, size);
		memcpy(known->bytes, bytes, size);
	}
	return known->step;
}
