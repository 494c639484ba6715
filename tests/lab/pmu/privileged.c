/* The instructions that go with extensions.c: VMX's, and moves to CR3 and CR4 that QEMU refuses. */
#include <Zydis/Zydis.h>
#include <string.h>

#include "pmu.h"

enum { CR4_VMX = 13, CR4_PCID = 17, CR3_KEEP_TLB = 63, FLAG_ZERO = 6 };

struct site {
	unsigned int position, size; /* in its block, from 1; in bytes */
	ZydisMnemonic mnemonic;
	ZydisRegister first, second; /* operands */
};

static uint64_t *general(const struct pmu *pmu, ZydisRegister name)
{
	return &pmu->vcpu.registers->general[ZydisRegisterGetId(name)];
}

static void begin(struct pmu *pmu, const struct site *site, void *caller)
{
	vcpu_rewind(&pmu->vcpu, caller);
	/* A block leaves out an instruction of which QEMU, not knowing it, fetched only a part. */
	execute_settle(pmu, pmu->running ? MIN(site->position, pmu->running->length) : 0);
	pmu->vcpu.registers->ip += site->size;
}

static void on_move(unsigned int cpu, void *data)
{
	struct pmu *pmu = &pmus[cpu];
	const struct site *site = data;
	uint64_t value = *general(pmu, site->second);
	bool cr3 = site->first == ZYDIS_REGISTER_CR3;

	if (!(value & (cr3 ? BIT(CR3_KEEP_TLB) : BIT(CR4_VMX) | BIT(CR4_PCID))))
		return;
	begin(pmu, site, __builtin_return_address(0));
	if (cr3)
		vcpu_set_cr3(&pmu->vcpu, value & ~BIT(CR3_KEEP_TLB));
	else
		vcpu_set_cr4(&pmu->vcpu, value);
	vcpu_restart(&pmu->vcpu);
}

/* Each succeeds and does nothing, but for an entry, which fails once it has been judged. */
static void on_vmx(unsigned int cpu, void *data)
{
	struct pmu *pmu = &pmus[cpu];
	const struct site *site = data;
	bool enters = site->mnemonic == ZYDIS_MNEMONIC_VMLAUNCH ||
		      site->mnemonic == ZYDIS_MNEMONIC_VMRESUME;

	begin(pmu, site, __builtin_return_address(0));
	if (enters && pmu->r.pebs_enable)
		log_violation(pmu,
			      "a guest is entered with PEBS on, which could write to its memory");
	if (site->mnemonic == ZYDIS_MNEMONIC_VMREAD && site->first)
		*general(pmu, site->first) = 0;
	vcpu_set_arithmetic_flags(&pmu->vcpu, enters ? BIT(FLAG_ZERO) : 0);
	vcpu_restart(&pmu->vcpu);
}

static ZydisRegister register_of(const ZydisDecodedOperand *operand)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? operand->reg.value
							    : ZYDIS_REGISTER_NONE;
}

/* All of them end a block, and have two-byte opcodes. */
void privileged_watch(void *tb)
{
	size_t count = qemu_plugin_tb_n_insns(tb);
	void *insn = qemu_plugin_tb_get_insn(tb, count - 1);
	uint64_t address = qemu_plugin_insn_vaddr(insn);
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = { 0 };
	uint8_t code[ZYDIS_MAX_INSTRUCTION_LENGTH];
	struct vcpu vcpu = vcpu_current();
	ZydisDecodedInstruction decoded;
	ZydisDecoder decoder;

	if ((int64_t)address >= 0 ||
	    !memchr(qemu_plugin_insn_data(insn), 0x0f, qemu_plugin_insn_size(insn)) ||
	    !vcpu_read(&vcpu, address, code, sizeof(code)))
		return;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code, sizeof(code), &decoded, operands)))
		return;

	struct site site = { count, decoded.length, decoded.mnemonic, register_of(&operands[0]),
			     register_of(&operands[1]) };
	bool moves = site.mnemonic == ZYDIS_MNEMONIC_MOV &&
		     (site.first == ZYDIS_REGISTER_CR3 || site.first == ZYDIS_REGISTER_CR4);

	if (moves ||
	    (decoded.meta.category == ZYDIS_CATEGORY_VTX && site.mnemonic != ZYDIS_MNEMONIC_VMCALL))
		qemu_plugin_register_vcpu_insn_exec_cb(insn, moves ? on_move : on_vmx, 0,
						       g_memdup2(&site, sizeof(site)));
}
