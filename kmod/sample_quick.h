/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The short cut for most samples: those of 64-bit user code, in one of the two usual shapes.
 *
 * An NMI that interrupted user mode cannot find the address space half switched, so one window on
 * user memory serves the whole sample. Anything out of the ordinary is left to sample.c, which
 * starts again in the same place, since nothing counts until it is committed.
 */
#ifndef SEP_SAMPLE_QUICK_H
#define SEP_SAMPLE_QUICK_H

#include <linux/nospec.h>

#include "sample.h"

#define SEP_QUICK_FLAGS (SEP_SAMPLE_REGISTERS | SEP_SAMPLE_STACK_TOP)
#define SEP_QUICK_FRAME_FLAGS \
	(SEP_QUICK_FLAGS | SEP_SAMPLE_CHAIN | SEP_SAMPLE_USER_STACK | SEP_SAMPLE_STACK_CUT)

/* Returns the end of the chain, or NULL if it is not a plain walk up one stack. */
static __always_inline u64 *sep_quick_chain(struct sep_chain *chain, const struct pt_regs *regs,
					    u32 most)
{
	const unsigned long limit = TASK_SIZE_MAX - 2 * sizeof(u64);
	unsigned long fp = regs->bp, last = regs->sp - 1;
	u64 *out = chain->addresses, *full = out + most;

	*out++ = regs->ip;
	while (fp > last) {
		const u64 __user *frame = (u64 __user *)array_index_nospec(fp, limit);

		if (unlikely(!frame || fp & 3))
			goto done;
		if (unlikely(out == full))
			return NULL;
		last = fp;
		unsafe_get_user(fp, &frame[0], done);
		unsafe_get_user(*out, &frame[1], done);
		out++;
	}
	if (unlikely(fp >= SEP_LOWEST_STACK && last != regs->sp - 1))
		return NULL;
done:
	chain->kernel_depth = 0;
	chain->user_depth = out - chain->addresses;
	return out;
}

static __always_inline bool sep_sample_quickly(struct sep_cpu *cpu,
					       const struct sep_counter *counter,
					       const struct pt_regs *regs, u64 now,
					       enum sep_shape shape)
{
	const u64 __user *stack = (u64 __user *)regs->sp;
	struct sep_sample *sample = sep_ring_place(&cpu->ring);
	struct sep_parts parts = { (u64 *)(sample + 1), SEP_QUICK_FLAGS };
	struct sep_registers *registers = sep_add_registers(&parts, SEP_SAMPLE_REGISTERS, regs);

	sep_sample_identify(sample, counter, now);
	sample->ip = registers->ip;
	sample->period = counter->period;
	pagefault_disable();
	if (unlikely(!user_access_begin(stack, SEP_STACK_HEAD_WORDS * sizeof(u64))))
		goto refused;
	unsafe_get_user(registers->stack_top, stack, fault);
	if (shape == SEP_SHAPE_FRAMES) {
		u64 *head = sep_quick_chain((void *)parts.end, regs, cpu->config->max_frames);

		if (unlikely(!head))
			goto fault;
		*head++ = SEP_STACK_HEAD_WORDS;
#pragma GCC unroll 8
		for (int i = 0; i < SEP_STACK_HEAD_WORDS; i++)
			unsafe_get_user(head[i], &stack[i], fault);
		parts = (struct sep_parts){ head + SEP_STACK_HEAD_WORDS, SEP_QUICK_FRAME_FLAGS };
	}
	user_access_end();
	pagefault_enable();
	sep_sample_finish(cpu, sample, parts);
	return true;
fault:
	user_access_end();
refused:
	pagefault_enable();
	return false;
}

/* The current task was interrupted at @regs because @counter overflowed. */
static __always_inline void sep_sample_interrupt(struct sep_cpu *cpu,
						 const struct sep_counter *counter,
						 struct pt_regs *regs, u64 now)
{
	if (likely(regs->cs == __USER_CS && cpu->shape != SEP_SHAPE_OTHER &&
		   sep_ring_has_room(&cpu->ring) &&
		   sep_sample_quickly(cpu, counter, regs, now, cpu->shape)))
		return;
	sep_sample_anywhere(cpu, counter, regs, now);
}

#endif
