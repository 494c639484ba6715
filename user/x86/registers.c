#include "x86/registers.h"

#include "x86/instruction_zydis.h"

static uint16_t bit_of(ZydisRegister part)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

	return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
		       ? 1 << (whole - ZYDIS_REGISTER_RAX)
		       : 0;
}

struct register_use instruction_registers(const uint8_t *bytes, size_t size, bool is_32_bit)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	struct register_use use = { 0 };
	ZydisDecoder decoder;

	start_zydis(&decoder, is_32_bit);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
		return use;
	for (const ZydisDecodedOperand *operand = operands;
	     operand < operands + decoded.operand_count; operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			*(operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ? &use.reads
								     : &use.addresses) |=
				bit_of(operand->mem.base) | bit_of(operand->mem.index);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			use.reads |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ
					     ? bit_of(operand->reg.value)
					     : 0;
			use.writes |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
					      ? bit_of(operand->reg.value)
					      : 0;
		}
	}
	return use;
}
