/* SPDX-License-Identifier: GPL-2.0 */
/* Writing samples to a CPU's ring. */
#ifndef SEP_SAMPLE_H
#define SEP_SAMPLE_H

#include <linux/ptrace.h>

#include "cpu.h"

#define SEP_WANT_ANY_USER_STACK (SEP_WANT_USER_FRAMES | SEP_WANT_USER_STACK | SEP_WANT_CALL_STACK)
#define SEP_WANT_ANY_STACK (SEP_WANT_KERNEL_FRAMES | SEP_WANT_ANY_USER_STACK)

/* What PEBS or IBS says of one instruction. */
struct sep_exact {
	u64 ip;
	u64 time;
	u64 period;
	struct sep_memory memory;
};

u64 sep_largest_sample(const struct sep_config *config);

/* The current task was interrupted at @regs because @counter overflowed. */
void sep_sample_interrupt(struct sep_cpu *cpu, const struct sep_counter *counter,
			  struct pt_regs *regs, u64 now);
/* The instruction is the current task's. Stacks come from @regs, unless that is NULL. */
void sep_sample_exact(struct sep_cpu *cpu, const struct sep_counter *counter,
		      const struct sep_exact *exact, struct pt_regs *regs);
/* A sample was taken and cannot be kept. */
void sep_sample_lost(struct sep_cpu *cpu);

static inline bool sep_is_kernel_address(u64 address)
{
	return (s64)address < 0;
}

#endif
