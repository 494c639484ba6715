/*
 * What a stock Intel host has beside its PMU, and QEMU lacks: VMX, PCID and Intel PT. There is as
 * much of each as Linux needs to take its usual paths. No guest runs, and nothing is traced.
 */
#include <string.h>

#include "pmu.h"

enum { EAX, EBX, ECX, EDX };
enum { FEATURE_CONTROL = 0x3a, LOCKED_WITH_VMX = 5, VMX_BASIC = 0x480 };

static bool is_host(void)
{
	return model->vendor == VENDOR_INTEL && !model->hypervisor;
}

static bool has_trace(void)
{
	return is_host() && model->version >= 4;
}

void extensions_cpuid(uint32_t number, uint32_t subleaf, uint32_t leaf[4])
{
	/* PCID slows the emulation, and matters only where page tables are isolated. */
	if (number == 1 && is_host())
		leaf[ECX] |= BIT(5) | !model->meltdown_immune << 17;
	else if (number == 7 && !subleaf && has_trace())
		leaf[EBX] |= BIT(25);
	else if (number == 0x14 && !subleaf && has_trace())
		memcpy(leaf, (uint32_t[4]){ [ECX] = BITS(1, 0) },
		       16); /* tables of output regions */
}

void extensions_define_msrs(struct pmu *pmu)
{
	/* In the controls, the high half has the bits that may be set. */
	static const uint64_t vmx[] = {
		1 | 0x1000ULL << 32 | 6ULL << 50, /* a page of write-back memory for each VMCS */
		0x3fULL << 32, /* pins */
		0xfff9fffeULL << 32, /* the processor */
		0x8204ULL << 32, /* exits */
		0x204ULL << 32, /* entries */
		0,
		0x80000021, /* CR0 must have these, and may have the next */
		0xffffffff,
		0x2000, /* CR4 likewise */
		0x3727ff,
		0x2e,
		0x82ULL << 32, /* EPT, and guests in real mode */
		BIT(6) | BIT(14) | BIT(20) | BITS(26, 25), /* EPT's abilities */
	};
	static const uint32_t trace[] = { 0x560, 0x561, 0x570, 0x571 };

	if (!is_host())
		return;
	msr_define(pmu, (struct msr){ FEATURE_CONTROL, .constant = LOCKED_WITH_VMX });
	for (size_t i = 0; i < G_N_ELEMENTS(vmx); i++)
		msr_define(pmu, (struct msr){ VMX_BASIC + i, .constant = vmx[i] });
	for (size_t i = 0; has_trace() && i < G_N_ELEMENTS(trace); i++)
		msr_define_data(pmu, trace[i], &pmu->r.trace[i], ~0ULL);
}
