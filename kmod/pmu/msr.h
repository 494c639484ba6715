/* SPDX-License-Identifier: GPL-2.0 */
/* The PMU's registers, and access to them. The kernel's own names and helpers keep changing. */
#ifndef SEP_PMU_MSR_H
#define SEP_PMU_MSR_H

#include <linux/bits.h>
#include <linux/kernel.h>
#include <asm/apic.h>
#include <asm/msr.h>

#define SELECT_USER BIT_ULL(16)
#define SELECT_KERNEL BIT_ULL(17)
#define SELECT_INTERRUPT BIT_ULL(20)
#define SELECT_ENABLE BIT_ULL(22)
/* Event, unit mask, edge, invert and counter mask: what both vendors let a user choose. */
#define SELECT_COMMON_CODE (GENMASK_ULL(15, 0) | BIT_ULL(18) | GENMASK_ULL(31, 23))

#define DEBUG_CONTROL 0x1d9
#define DEBUG_CONTROL_LBR BIT_ULL(0)
#define DEBUG_CONTROL_FREEZE_LBR BIT_ULL(11)

#define STATUS_LBR_FROZEN BIT_ULL(58)

struct sep_cpuid {
	u32 eax, ebx, ecx, edx;
};

static inline struct sep_cpuid sep_cpuid_unchecked(u32 leaf, u32 subleaf)
{
	struct sep_cpuid r;

	asm volatile("cpuid"
		     : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx)
		     : "a"(leaf), "c"(subleaf));
	return r;
}

/* All zeros for a leaf that the processor lacks. */
static inline struct sep_cpuid sep_cpuid(u32 leaf, u32 subleaf)
{
	if (leaf > sep_cpuid_unchecked(leaf & BIT(31), 0).eax)
		return (struct sep_cpuid){};
	return sep_cpuid_unchecked(leaf, subleaf);
}

static __always_inline u64 sep_read_msr(u32 msr)
{
	return __rdmsr(msr);
}

static __always_inline void sep_write_msr(u32 msr, u64 value)
{
	native_wrmsr(msr, lower_32_bits(value), upper_32_bits(value));
}

static inline bool sep_try_read_msr(u32 msr, u64 *value)
{
	u32 low, high;

	if (rdmsr_safe(msr, &low, &high))
		return false;
	*value = (u64)high << 32 | low;
	return true;
}

static inline bool sep_try_write_msr(u32 msr, u64 value)
{
	return !wrmsr_safe(msr, lower_32_bits(value), upper_32_bits(value));
}

/* For a register that the kernel uses too. */
static inline void sep_change_msr(u32 msr, u64 bits, u64 value)
{
	sep_write_msr(msr, (sep_read_msr(msr) & ~bits) | value);
}

/* apic_write() does not link in a module on newer kernels. */
static __always_inline void sep_unmask_interrupt(void)
{
	apic->write(APIC_LVTPC, APIC_DM_NMI);
}

#endif
