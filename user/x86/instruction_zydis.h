/* What decoding and formatting share. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>

static inline void start_zydis(ZydisDecoder *zydis, bool is_32_bit)
{
	ZydisDecoderInit(zydis,
			 is_32_bit ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
			 is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
}

static inline bool uses_vectors(const ZydisDecodedInstruction *decoded,
				const ZydisDecodedOperand *operands)
{
	for (int i = 0; i < decoded->operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[i].reg.value >= ZYDIS_REGISTER_ST0 &&
		    operands[i].reg.value <= ZYDIS_REGISTER_TMM7)
			return true;
	return false;
}
