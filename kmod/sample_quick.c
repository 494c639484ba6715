// SPDX-License-Identifier: GPL-2.0
/* The short cut for samples with stacks. Flat ones are written in line. */
#include "sample_quick.h"

#define FRAME_FLAGS (SEP_QUICK_FLAGS | SEP_SAMPLE_CHAIN)

static __always_inline bool sample_frames(struct sep_cpu *cpu, const struct sep_counter *counter,
					  const struct pt_regs *regs, u64 now)
{
	const u64 __user *stack = (u64 __user *)regs->sp;
	struct sep_sample *sample = sep_quick_begin(cpu, counter, regs, now);
	struct sep_registers *registers = (struct sep_registers *)(sample + 1);
	struct sep_chain *chain = (struct sep_chain *)(registers + 1);
	const u64 *full = chain->addresses + cpu->config->max_frames;
	struct sep_parts parts = { .flags = FRAME_FLAGS };

	if (unlikely(!sep_user_window_open(stack, SEP_STACK_HEAD_WORDS)))
		return false;
	unsafe_get_user(registers->stack_top, stack, unusual);
	chain->addresses[0] = regs->ip;
	parts.end = sep_walk_frames(regs, chain->addresses + 1, full, false);
	if (unlikely(parts.end == full))
		goto unusual;
	chain->kernel_depth = 0;
	chain->user_depth = parts.end - chain->addresses;
	if (cpu->wanted & SEP_WANT_USER_STACK) {
		sep_user_window_close();
		parts = sep_add_user_stack(parts, regs, cpu->config->max_stack_bytes);
	} else {
		*parts.end++ = SEP_STACK_HEAD_WORDS;
#pragma GCC unroll 8
		for (int i = 0; i < SEP_STACK_HEAD_WORDS; i++)
			unsafe_get_user(parts.end[i], &stack[i], unusual);
		sep_user_window_close();
		parts.end += SEP_STACK_HEAD_WORDS;
		parts.flags |= SEP_SAMPLE_USER_STACK | SEP_SAMPLE_STACK_CUT;
	}
	sep_sample_finish(cpu, sample, parts);
	return true;
unusual:
	sep_user_window_close();
	return false;
}

void sep_sample_unless_flat(struct sep_cpu *cpu, const struct sep_counter *counter,
			    struct pt_regs *regs, u64 now)
{
	if (!sep_can_be_quick(cpu, regs, SEP_SHAPE_FRAMES) ||
	    !sample_frames(cpu, counter, regs, now))
		sep_sample_anywhere(cpu, counter, regs, now);
}
