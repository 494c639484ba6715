#include "unwind/frame_step.h"

#include "base/table.h"
#include "x86/instruction.h"
#include "x86/instruction_zydis.h"

enum { REMEMBERED_STEPS = 1 << 14 };

/* Found by its bytes, since a JIT reuses its addresses. */
struct remembered {
	uint64_t bytes[2];
	struct step step;
};

struct memory {
	struct decoder *decoder;
	struct remembered steps[REMEMBERED_STEPS];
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

/* Of anything but a direct branch. */
static enum step_kind kind_of(const ZydisDecodedInstruction *decoded,
			      const ZydisDecodedOperand *operands)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_RET:
		return STEP_RETURN;
	case ZYDIS_CATEGORY_CALL:
		return STEP_CALL;
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return STEP_DEAD_END;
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
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, bytes, size, &decoded, operands)))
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

static void forget(void *memory)
{
	decoder_free(((struct memory *)memory)->decoder);
	g_free(memory);
}

static struct memory *own_memory(void)
{
	static GPrivate own = G_PRIVATE_INIT(forget);
	struct memory *memory = g_private_get(&own);

	if (!memory) {
		g_private_set(&own, memory = g_new0(struct memory, 1));
		memory->decoder = decoder_new(false);
	}
	return memory;
}

static uint64_t first_bytes(uint64_t word, int count)
{
	return count >= 8 ? word : count <= 0 ? 0 : word & ((UINT64_C(1) << 8 * count) - 1);
}

struct step step_at(const struct code_source *code, uint64_t address)
{
	static const uint8_t direct_kinds[] = {
		[FLOW_CONDITIONAL] = STEP_BRANCH, [FLOW_JUMP] = STEP_JUMP, [FLOW_CALL] = STEP_CALL
	};
	struct memory *memory = own_memory();
	uint64_t words[2] = { 0 };
	uint8_t *bytes = (uint8_t *)words;
	size_t size = code->read(code->context, address, bytes, ZYDIS_MAX_INSTRUCTION_LENGTH);
	struct instruction brief;

	if (!size)
		return (struct step){ .kind = STEP_DEAD_END };
	decoder_read(memory->decoder, bytes, size, 0, &brief);
	if (brief.traits & TRAIT_INVALID)
		return (struct step){ .kind = STEP_DEAD_END };
	/* Hardly two of these are alike. */
	if (brief.traits & TRAIT_DIRECT)
		return (struct step){ .amount = (int32_t)(brief.target - brief.length),
				      .kind = direct_kinds[brief.flow],
				      .length = brief.length };

	uint64_t key[2] = { first_bytes(words[0], brief.length),
			    first_bytes(words[1], brief.length - 8) };
	struct remembered *known = &memory->steps[table_hash(key, sizeof(key)) % REMEMBERED_STEPS];

	if (!known->step.length || memcmp(known->bytes, key, sizeof(key)))
		*known = (struct remembered){ { key[0], key[1] }, decode(bytes, size) };
	return known->step;
}
