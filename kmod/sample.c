// SPDX-License-Identifier: GPL-2.0
#include <linux/sched.h>
#include <linux/sched/task_stack.h>

#include "pmu/lbr.h"
#include "pmu/msr.h"
#include "sample.h"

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
		bytes += LIST_BYTES(config->max_frames, sizeof(u64)) +
			 LIST_BYTES(SEP_STACK_HEAD_WORDS, sizeof(u64));
	if (config->wanted & SEP_WANT_USER_STACK)
		bytes += LIST_BYTES(config->max_stack_bytes, 1);
	return bytes;
}

enum sep_shape sep_shape_of(const struct sep_cpu *cpu)
{
	u32 wanted = cpu->wanted & ~SEP_WANT_KERNEL_FRAMES;

	if (cpu->pid_namespace)
		return SEP_SHAPE_OTHER;
	if (wanted == SEP_WANT_REGISTERS)
		return SEP_SHAPE_FLAT;
	if ((wanted & ~SEP_WANT_USER_STACK) == (SEP_WANT_REGISTERS | SEP_WANT_USER_FRAMES))
		return SEP_SHAPE_FRAMES;
	return SEP_SHAPE_OTHER;
}

void sep_sample_lost(struct sep_cpu *cpu)
{
	cpu->taken++;
	WRITE_ONCE(cpu->ring.control->lost, ++cpu->lost);
}

static struct sep_sample *begin(struct sep_cpu *cpu, const struct sep_counter *counter, u64 time)
{
	struct sep_sample *sample = sep_ring_reserve(&cpu->ring);

	if (!sample) {
		sep_sample_lost(cpu);
		return NULL;
	}
	sep_sample_identify(sample, counter, time);
	if (cpu->pid_namespace) {
		sample->pid = task_tgid_nr_ns(current, cpu->pid_namespace);
		sample->tid = task_pid_nr_ns(current, cpu->pid_namespace);
	}
	return sample;
}

/* In the kernel's entry code the stack pointer is still the user's, and could point anywhere. */
static bool read_kernel_stack_top(const struct pt_regs *regs, u64 *word)
{
	if (regs->sp - (unsigned long)task_stack_page(current) > THREAD_SIZE - sizeof(*word))
		return false;
	*word = READ_ONCE_NOCHECK(*(u64 *)regs->sp);
	return true;
}

/* Every handler takes its sample before it reloads the counter. */
static u32 read_overrun(const struct sep_counter *counter)
{
	u64 value;

	if (!counter->dense || counter->assignment.flags & (SEP_EVENT_KERNEL | SEP_EVENT_PRECISE))
		return 0;
	value = sep_read_msr(counter->msr);
	return value < U16_MAX ? value + 1 : 0;
}

static struct sep_parts add_branches(struct sep_parts parts, struct sep_cpu *cpu,
				     const struct sep_counter *counter)
{
	struct sep_branches *list = (struct sep_branches *)parts.end;
	struct sep_branch *branches = list->newest_first;
	unsigned int most = cpu->leaving == current ? 0 : cpu->config->max_branches;
	unsigned int count = sep_lbr_read(&cpu->pmu, branches, most);

	/* Even a user-only filter lets through the branch that leaves the kernel. */
	for (unsigned int i = 0; i < count && !(counter->assignment.flags & SEP_EVENT_KERNEL);
	     i++) {
		if (sep_is_kernel_address(branches[i].from))
			branches[i].from = 0;
		if (sep_is_kernel_address(branches[i].to))
			branches[i].to = 0;
	}
	list->count = count;
	list->overrun = cpu->wanted & SEP_WANT_BRANCHES ? read_overrun(counter) : 0;
	return (struct sep_parts){ .end = (u64 *)(branches + count),
				   .flags = parts.flags | SEP_SAMPLE_BRANCHES };
}

/* @kernel and @user are where each mode was interrupted, or NULL if its stack is not wanted. */
static struct sep_parts add_stacks(struct sep_parts parts, struct sep_cpu *cpu,
				   struct pt_regs *kernel, const struct pt_regs *user)
{
	bool user_frames = user && cpu->wanted & SEP_WANT_USER_FRAMES;

	if (kernel || user_frames) {
		struct sep_chain *chain = (struct sep_chain *)parts.end++;

		parts.flags |= SEP_SAMPLE_CHAIN;
		if (kernel)
			parts = sep_add_kernel_frames(parts, kernel, cpu->config->max_frames);
		chain->kernel_depth = parts.end - chain->addresses;
		if (user_frames)
			parts = sep_add_user_frames(parts, user, cpu->config->max_frames);
		chain->user_depth = parts.end - chain->addresses - chain->kernel_depth;
	}
	if (user && cpu->wanted & SEP_WANT_USER_STACK)
		parts = sep_add_user_stack(parts, user, cpu->config->max_stack_bytes);
	else if (user_frames)
		parts = sep_add_user_stack(parts, user, SEP_STACK_HEAD_WORDS * sizeof(u64));
	return parts;
}

/* Branches and stacks, for any sample. @regs are those of the interrupt. */
static struct sep_parts add_context(struct sep_parts parts, struct sep_cpu *cpu,
				    const struct sep_counter *counter, struct pt_regs *regs)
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
		sep_add_registers(&parts, SEP_SAMPLE_USER_REGISTERS, user)->stack_top = 0;
	if (in_kernel && cpu->wanted & SEP_WANT_KERNEL_FRAMES) {
		/* An exact sample's interrupt can come after the task has left the kernel. */
		if (user_mode(regs))
			parts.flags |= SEP_SAMPLE_KERNEL_CUT;
		else
			kernel = regs;
	}
	return add_stacks(parts, cpu, kernel, user);
}

void sep_sample_anywhere(struct sep_cpu *cpu, const struct sep_counter *counter,
			 struct pt_regs *regs, u64 now)
{
	struct pt_regs *at = regs;
	struct sep_sample *sample;
	struct sep_parts parts;

	lockdep_assert_once(in_nmi());
	/* An event of user mode whose interrupt skidded into the kernel belongs where it left. */
	if (!(counter->assignment.flags & SEP_EVENT_KERNEL)) {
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
	parts = (struct sep_parts){ .end = (u64 *)(sample + 1) };
	if (!user_mode(at))
		parts.flags = SEP_SAMPLE_KERNEL;
	else if (!user_64bit_mode(at))
		parts.flags = SEP_SAMPLE_32_BIT;
	if (cpu->wanted & SEP_WANT_REGISTERS) {
		u64 *top = &sep_add_registers(&parts, SEP_SAMPLE_REGISTERS, at)->stack_top;

		if (user_mode(at) ? !copy_from_user_nmi(top, (void __user *)at->sp, sizeof(*top))
				  : read_kernel_stack_top(at, top))
			parts.flags |= SEP_SAMPLE_STACK_TOP;
	}
	if (cpu->wanted != SEP_WANT_REGISTERS)
		parts = add_context(parts, cpu, counter, regs);
	sep_sample_finish(cpu, sample, parts);
}

void sep_sample_exact(struct sep_cpu *cpu, const struct sep_counter *counter,
		      const struct sep_exact *exact, struct pt_regs *regs)
{
	u32 flags = counter->assignment.flags;
	bool in_kernel = sep_is_kernel_address(exact->ip);
	struct sep_sample *sample;
	struct sep_parts parts;

	lockdep_assert_once(in_nmi() || this_cpu_read(sep_nmi.state) != SEP_RUNNING);
	if (!(flags & (in_kernel ? SEP_EVENT_KERNEL : SEP_EVENT_USER))) {
		cpu->filtered++;
		return;
	}
	sample = begin(cpu, counter, exact->time);
	if (!sample)
		return;
	sample->ip = exact->ip;
	sample->period = exact->period;
	parts = (struct sep_parts){ .end = (u64 *)(sample + 1),
				    .flags = SEP_SAMPLE_EXACT |
					     (in_kernel ? SEP_SAMPLE_KERNEL : 0) };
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
	sep_sample_finish(cpu, sample, parts);
}
