#include <Zydis/Zydis.h>
#include <glib.h>

#include "block.h"
#include "qemu.h"

/* Every other instruction takes one cycle. */

static enum branch branch_kind(const ZydisDecodedInstruction *decoded)
{
	bool direct = decoded->raw.imm[0].is_relative;

	if (decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
	    decoded->mnemonic == ZYDIS_MNEMONIC_IRETQ)
		return BRANCH_FAR;
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_COND_BR:
		return BRANCH_CONDITIONAL;
	case ZYDIS_CATEGORY_UNCOND_BR:
		return direct ? BRANCH_JUMP : BRANCH_INDIRECT_JUMP;
	case ZYDIS_CATEGORY_CALL:
		return direct ? BRANCH_CALL : BRANCH_INDIRECT_CALL;
	case ZYDIS_CATEGORY_RET:
		return BRANCH_RETURN;
	case ZYDIS_CATEGORY_SYSCALL:
	case ZYDIS_CATEGORY_SYSRET:
		return BRANCH_FAR;
	default:
		return BRANCH_NONE;
	}
}

static void count_accesses(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
			   const ZydisDecodedOperand *operands)
{
	if (decoded->mnemonic == ZYDIS_MNEMONIC_NOP ||
	    decoded->meta.category == ZYDIS_CATEGORY_PREFETCH)
		return;
	for (const ZydisDecodedOperand *op = operands; op < operands + decoded->operand_count;
	     op++) {
		if (op->type != ZYDIS_OPERAND_TYPE_MEMORY || op->mem.type != ZYDIS_MEMOP_TYPE_MEM)
			continue;
		instruction->signals[LOADS] += !!(op->actions & ZYDIS_OPERAND_ACTION_MASK_READ);
		instruction->signals[STORES] += !!(op->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
	}
}

static bool decode(struct instruction *instruction, const void *insn)
{
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	instruction->size = qemu_plugin_insn_size(insn);
	instruction->branch = BRANCH_NONE;
	instruction->signals[INSTRUCTIONS] = 1;
	instruction->signals[CYCLES] = 1;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, qemu_plugin_insn_data(insn),
					       instruction->size, &decoded, operands)))
		return false;
	if (decoded.mnemonic == ZYDIS_MNEMONIC_DIV || decoded.mnemonic == ZYDIS_MNEMONIC_IDIV)
		instruction->signals[CYCLES] = DIVIDE_CYCLES;
	instruction->branch = branch_kind(&decoded);
	instruction->signals[BRANCHES] = instruction->branch != BRANCH_NONE;
	instruction->locked = decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK;
	instruction->repeats = decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE |
						     ZYDIS_ATTRIB_HAS_REPNE);
	instruction->compares =
		decoded.mnemonic == ZYDIS_MNEMONIC_CMP || decoded.mnemonic == ZYDIS_MNEMONIC_TEST;
	count_accesses(instruction, &decoded, operands);
	return true;
}

struct block *block_decode(const void *tb)
{
	size_t length = qemu_plugin_tb_n_insns(tb);
	struct block *block = g_malloc0(sizeof(*block) + length * sizeof(*block->code));
	unsigned int offset = 0;

	block->kernel = (int64_t)qemu_plugin_tb_vaddr(tb) < 0;
	for (size_t i = 0; i < length; i++) {
		struct instruction *instruction = &block->code[i];

		/* QEMU lists the start of an instruction that crosses a page, but runs it later. */
		if (!decode(instruction, qemu_plugin_tb_get_insn(tb, i)) && i && i == length - 1)
			break;
		instruction->offset = offset;
		offset += instruction->size;
		for (int signal = 0; signal < CODE_SIGNALS; signal++)
			block->signals[signal] += instruction->signals[signal];
		block->repeats = instruction->repeats;
		block->length++;
	}
	block->ordinary = !block->kernel;
	block->weight =
		(int)(block->signals[CYCLES] + block->signals[LOADS] + block->signals[STORES]);
	return block;
}
