/* SPDX-License-Identifier: GPL-2.0 */
/* Writing samples to a CPU's ring. */
#ifndef SEP_SAMPLE_H
#define SEP_SAMPLE_H

#include <linux/ptrace.h>

#include "cpu.h"
#include "stack.h"

#define SEP_WANT_ANY_USER_STACK (SEP_WANT_USER_FRAMES | SEP_WANT_USER_STACK | SEP_WANT_CALL_STACK)
#define SEP_WANT_ANY_STACK (SEP_WANT_KERNEL_FRAMES | SEP_WANT_ANY_USER_STACK)

/* What PEBS or IBS says of one instruction. */
struct sep_exact {
	u64 ip;
	u64 time;
	u64 period;
	struct sep_memory memory;
};

/* In bytes. */
u64 sep_largest_sample(const struct sep_config *config);
/* Which short cut of sample_quick.h fits what the collection wants. */
enum sep_shape sep_shape_of(const struct sep_cpu *cpu);

/* Any inexact sample; see sample_quick.h. */
void sep_sample_anywhere(struct sep_cpu *cpu, const struct sep_counter *counter,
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

static __always_inline void sep_sample_identify(struct sep_sample *sample,
						const struct sep_counter *counter, u64 time)
{
	sample->header = counter->flat_header;
	sample->time = time;
	sample->pid = current->tgid;
	sample->tid = current->pid;
}

static __always_inline void sep_sample_commit(struct sep_cpu *cpu, u32 size)
{
	cpu->taken++;
	sep_ring_commit(&cpu->ring, size);
}

static __always_inline void sep_sample_finish(struct sep_cpu *cpu, struct sep_sample *sample,
					      struct sep_parts parts)
{
	u32 size = (u8 *)parts.end - (u8 *)sample;

	sample->header.size = size;
	sample->header.flags = parts.flags;
	sep_sample_commit(cpu, size);
}

static __always_inline struct sep_registers *sep_add_registers(struct sep_parts *parts, u32 part,
							       const struct pt_regs *regs)
{
	struct sep_registers *out = (struct sep_registers *)parts->end;

	out->ax = regs->ax;
	out->cx = regs->cx;
	out->dx = regs->dx;
	out->bx = regs->bx;
	out->sp = regs->sp;
	out->bp = regs->bp;
	out->si = regs->si;
	out->di = regs->di;
	out->r8 = regs->r8;
	out->r9 = regs->r9;
	out->r10 = regs->r10;
	out->r11 = regs->r11;
	out->r12 = regs->r12;
	out->r13 = regs->r13;
	out->r14 = regs->r14;
	out->r15 = regs->r15;
	out->ip = regs->ip;
	out->flags = regs->flags;
	parts->end = (u64 *)(out + 1);
	parts->flags |= part;
	return out;
}

#endif
