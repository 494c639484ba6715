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

#include "sample.h"

#define SEP_QUICK_FLAGS (SEP_SAMPLE_REGISTERS | SEP_SAMPLE_STACK_TOP)
#define SEP_FLAT_BYTES (sizeof(struct sep_sample) + sizeof(struct sep_registers))

static inline struct sep_record sep_flat_header(u8 event)
{
	return (struct sep_record){
		.size = SEP_FLAT_BYTES,
		.type = SEP_RECORD_SAMPLE,
		.event = event,
		.flags = SEP_QUICK_FLAGS,
	};
}

/* All of a flat sample but the top of the stack. The caller knows that the ring has room. */
static __always_inline struct sep_sample *sep_quick_begin(struct sep_cpu *cpu,
							  const struct sep_counter *counter,
							  const struct pt_regs *regs, u64 now)
{
	struct sep_sample *sample = sep_ring_next(&cpu->ring);
	struct sep_parts parts = { .end = (u64 *)(sample + 1) };

	sep_sample_identify(sample, counter, now);
	sample->period = counter->period;
	sample->ip = sep_add_registers(&parts, SEP_SAMPLE_REGISTERS, regs)->ip;
	return sample;
}

static __always_inline bool sep_sample_flat(struct sep_cpu *cpu, const struct sep_counter *counter,
					    const struct pt_regs *regs, u64 now)
{
	const u64 __user *stack = (u64 __user *)regs->sp;
	struct sep_sample *sample = sep_quick_begin(cpu, counter, regs, now);

	if (unlikely(!sep_user_window_open(stack, 1)))
		return false;
	unsafe_get_user(((struct sep_registers *)(sample + 1))->stack_top, stack, fault);
	sep_user_window_close();
	sep_sample_commit(cpu, SEP_FLAT_BYTES);
	return true;
fault:
	sep_user_window_close();
	return false;
}

/* All that sep_sample_interrupt() does not do in line. */
void sep_sample_unless_flat(struct sep_cpu *cpu, const struct sep_counter *counter,
			    struct pt_regs *regs, u64 now);

static __always_inline bool sep_can_be_quick(const struct sep_cpu *cpu, const struct pt_regs *regs,
					     enum sep_shape shape)
{
	return likely(regs->cs == __USER_CS) && likely(cpu->shape == shape) &&
	       likely(sep_ring_has_room(&cpu->ring));
}

/* The current task was interrupted at @regs because @counter overflowed. Draws its next period. */
static __always_inline void sep_sample_interrupt(struct sep_cpu *cpu, struct sep_counter *counter,
						 struct pt_regs *regs, u64 now)
{
	if (unlikely(!sep_can_be_quick(cpu, regs, SEP_SHAPE_FLAT) ||
		     !sep_sample_flat(cpu, counter, regs, now)))
		sep_sample_unless_flat(cpu, counter, regs, now);
	sep_cpu_next_period(cpu, counter, now);
}

#endif
