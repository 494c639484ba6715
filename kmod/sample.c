// SPDX-License-Identifier: GPL-2.0
#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#include "pmu/lbr.h"
#include "sample.h"
#include "stack.h"

#define LIST_BYTES(items, size) (sizeof(u64) + (u64)(items) * (size))

u64 sep_largest_sample(const struct sep_config *config)
{
	u64 bytes = sizeof(struct sep_sample) + 2 * sizeof(struct sep_registers) +
		    sizeof(struct sep_memory);

	if (config->wanted & (SEP_WANT_BRANCHES | SEP_WANT_CALL_STACK))
		bytes += LIST_BYTES(config->max_branches, sizeof(struct sep_branch));
	if (config->wanted & SEP_WANT_KERNEL_FRAMES)
		bytes += LIST_BYTES(config->max_frames, sizeof(u64));
	if (config->wanted & SEP_WANT_USER_FRAMES)
		bytes += LIST_BYTES(config->max_frames, sizeof(u64));
	if (config->wanted & SEP_WANT_USER_STACK)
		bytes += LIST_BYTES(config->max_stack_bytes, 1);
	return bytes;
}

void sep_sample_lost(struct sep_cpu *cpu)
{
	cpu->taken++;
	WRITE_ONCE(cpu->ring.control->lost, ++cpu->lost);
}

static noinline void translate_ids(struct sep_sample *sample, struct pid_namespace *namespace)
{
	sample->pid = task_tgid_nr_ns(current, namespace);
	sample->tid = task_pid_nr_ns(current, namespace);
}

static __always_inline struct sep_sample *begin(struct sep_cpu *cpu,
						const struct sep_counter *counter, u64 time)
{
	struct sep_sample *sample = sep_ring_reserve(&cpu->ring);

	if (unlikely(!sample)) {
		sep_sample_lost(cpu);
		return NULL;
	}
	sample->header.type = SEP_RECORD_SAMPLE;
	sample->header.event = counter->placement.event;
	sample->time = time;
	sample->pid = current->tgid;
	sample->tid = current->pid;
	if (unlikely(cpu->pid_namespace))
		translate_ids(sample, cpu->pid_namespace);
	return sample;
}

static __always_inline void finish(struct sep_cpu *cpu, struct sep_sample *sample,
				   struct sep_parts parts)
{
	u32 size = (u8 *)parts.end - (u8 *)sample;

	sample->header.size = size;
	sample->header.flags = parts.flags;
	cpu->taken++;
	sep_ring_commit(&cpu->ring, size);
}

static __always_inline struct sep_registers *add_registers(struct sep_parts *parts, u32 part,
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

/* In the kernel's entry code the stack pointer is still the user's, and could point anywhere. */
static __always_inline bool read_kernel_stack_top(const struct pt_regs *regs, u64 *word)
{
	if (regs->sp - (unsigned long)task_stack_page(current) > THREAD_SIZE - sizeof(*word))
		return false;
	*word = READ_ONCE_NOCHECK(*(u64 *)regs->sp);
	return true;
}

static struct sep_parts add_branches(struct sep_parts parts, struct sep_cpu *cpu,
				     const struct sep_counter *counter)
{
	struct sep_branch *branches = (struct sep_branch *)(parts.end + 1);
	unsigned int count = sep_lbr_read(&cpu->pmu, branches, cpu->config->max_branches);

	/* Even a user-only filter lets through the branch that leaves the kernel. */
	for (unsigned int i = 0; i < count && !(counter->placement.flags & SEP_EVENT_KERNEL); i++) {
		if (sep_is_kernel_address(branches[i].from))
			branches[i].from = 0;
		if (sep_is_kernel_address(branches[i].to))
			branches[i].to = 0;
	}
	*parts.end = count;
	return (struct sep_parts){ (u64 *)(branches + count), parts.flags | SEP_SAMPLE_BRANCHES };
}

/* @kernel and @user are where each mode was interrupted, or NULL if its stack is not wanted. */
static __always_inline struct sep_parts add_stacks(struct sep_parts parts, struct sep_cpu *cpu,
						   struct pt_regs *kernel,
						   const struct pt_regs *user, bool own_mm)
{
	bool user_frames = user && cpu->wanted & SEP_WANT_USER_FRAMES;

	if (kernel || user_frames) {
		struct sep_chain *chain = (struct sep_chain *)parts.end++;

		parts.flags |= SEP_SAMPLE_CHAIN;
		if (kernel)
			parts = sep_add_kernel_frames(parts, kernel, cpu->config->max_frames);
		chain->kernel_depth = parts.end - chain->addresses;
		if (user_frames)
			parts = sep_add_user_frames(parts, user, cpu->config->max_frames, own_mm);
		chain->user_depth = parts.end - chain->addresses - chain->kernel_depth;
	}
	if (user && cpu->wanted & SEP_WANT_USER_STACK)
		parts = sep_add_user_stack(parts, user, cpu->config->max_stack_bytes, own_mm);
	return parts;
}

/* Branches and stacks, for any sample. @regs are those of the interrupt. */
static noinline struct sep_parts add_context(struct sep_parts parts, struct sep_cpu *cpu,
					     const struct sep_counter *counter,
					     struct pt_regs *regs)
{
	bool in_kernel = parts.flags & SEP_SAMPLE_KERNEL;
	struct pt_regs *kernel = NULL, *user = NULL;

	if (cpu->wanted & SEP_WANT_CALL_STACK ||
	    (cpu->wanted & SEP_WANT_BRANCHES && !(parts.flags & SEP_SAMPLE_EXACT)))
		parts = add_branches(parts, cpu, counter);
	if (cpu->wanted & SEP_WANT_ANY_USER_STACK) {
		user = sep_user_regs(regs, &cpu->user_regs);
		if (!user && sep_has_user_mode(current))
			parts.flags |= SEP_SAMPLE_KERNEL_CUT;
	}
	if (user && !user_64bit_mode(user))
		parts.flags |= SEP_SAMPLE_32_BIT;
	if (user && (in_kernel || !(parts.flags & SEP_SAMPLE_REGISTERS)))
		add_registers(&parts, SEP_SAMPLE_USER_REGISTERS, user)->stack_top = 0;
	if (in_kernel && cpu->wanted & SEP_WANT_KERNEL_FRAMES) {
		/* An exact sample's interrupt can come after the task has left the kernel. */
		if (user_mode(regs))
			parts.flags |= SEP_SAMPLE_KERNEL_CUT;
		else
			kernel = regs;
	}
	return add_stacks(parts, cpu, kernel, user, user_mode(regs));
}

/* Any inexact sample. */
static noinline void sample_anywhere(struct sep_cpu *cpu, const struct sep_counter *counter,
				     struct pt_regs *regs, u64 now)
{
	struct pt_regs *at = regs;
	struct sep_sample *sample;
	struct sep_parts parts;

	/* An event of user mode whose interrupt skidded into the kernel belongs where it left. */
	if (!(counter->placement.flags & SEP_EVENT_KERNEL)) {
		at = sep_user_regs(regs, &cpu->user_regs);
		if (!at) {
			cpu->filtered++;
			return;
		}
	}
	sample = begin(cpu, counter, now);
	if (!sample)
		return;
	sample->ip = at->ip;
	sample->period = counter->period;
	parts = (struct sep_parts){ (u64 *)(sample + 1), 0 };
	if (!user_mode(at))
		parts.flags = SEP_SAMPLE_KERNEL;
	else if (!user_64bit_mode(at))
		parts.flags = SEP_SAMPLE_32_BIT;
	if (cpu->wanted & SEP_WANT_REGISTERS) {
		u64 *top = &add_registers(&parts, SEP_SAMPLE_REGISTERS, at)->stack_top;

		if (user_mode(at) ? !copy_from_user_nmi(top, (void __user *)at->sp, sizeof(*top))
				  : read_kernel_stack_top(at, top))
			parts.flags |= SEP_SAMPLE_STACK_TOP;
	}
	if (cpu->wanted != SEP_WANT_REGISTERS)
		parts = add_context(parts, cpu, counter, regs);
	finish(cpu, sample, parts);
}

/* Most samples are of 64-bit user code and have the default parts, so those take a short cut. */
void sep_sample_interrupt(struct sep_cpu *cpu, const struct sep_counter *counter,
			  struct pt_regs *regs, u64 now)
{
	const u32 telling = SEP_WANT_REGISTERS | SEP_WANT_BRANCHES | SEP_WANT_CALL_STACK;
	struct sep_sample *sample;
	struct sep_parts parts;
	u64 *top;

	if (unlikely(regs->cs != __USER_CS || (cpu->wanted & telling) != SEP_WANT_REGISTERS)) {
		sample_anywhere(cpu, counter, regs, now);
		return;
	}
	sample = begin(cpu, counter, now);
	if (unlikely(!sample))
		return;
	sample->ip = regs->ip;
	sample->period = counter->period;
	parts = (struct sep_parts){ (u64 *)(sample + 1), 0 };
	top = &add_registers(&parts, SEP_SAMPLE_REGISTERS, regs)->stack_top;
	if (likely(sep_read_own_word(regs->sp, top)))
		parts.flags |= SEP_SAMPLE_STACK_TOP;
	finish(cpu, sample, add_stacks(parts, cpu, NULL, regs, true));
}

void sep_sample_exact(struct sep_cpu *cpu, const struct sep_counter *counter,
		      const struct sep_exact *exact, struct pt_regs *regs)
{
	u32 flags = counter->placement.flags;
	bool in_kernel = sep_is_kernel_address(exact->ip);
	struct sep_sample *sample;
	struct sep_parts parts;

	if (!(flags & (in_kernel ? SEP_EVENT_KERNEL : SEP_EVENT_USER))) {
		cpu->filtered++;
		return;
	}
	sample = begin(cpu, counter, exact->time);
	if (!sample)
		return;
	sample->ip = exact->ip;
	sample->period = exact->period;
	parts = (struct sep_parts){ (u64 *)(sample + 1),
				    SEP_SAMPLE_EXACT | (in_kernel ? SEP_SAMPLE_KERNEL : 0) };
	if (flags & SEP_EVENT_MEMORY) {
		struct sep_memory memory = exact->memory;

		if (!(flags & SEP_EVENT_KERNEL) && sep_is_kernel_address(memory.address))
			memory.address = 0;
		*(struct sep_memory *)parts.end = memory;
		parts.end += sizeof(memory) / sizeof(u64);
		parts.flags |= SEP_SAMPLE_MEMORY;
	}
	if (regs && cpu->wanted & SEP_WANT_ANY_STACK)
		parts = add_context(parts, cpu, counter, regs);
	finish(cpu, sample, parts);
}
