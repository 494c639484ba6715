/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the current task's stacks from an NMI. */
#ifndef SEP_STACK_H
#define SEP_STACK_H

#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/uaccess.h>

/* Nothing is mapped below this, and a fault costs more than a whole sample. */
#define SEP_LOWEST_STACK SZ_64K

/* A sample being written: where its next part goes, and its flags so far. Fits two registers. */
struct sep_parts {
	u64 *end;
	u32 flags;
};

static inline bool sep_has_user_mode(const struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING));
}

/* The task's registers in user mode, possibly built in @scratch. NULL if none can be trusted. */
struct pt_regs *sep_user_regs(struct pt_regs *regs, struct pt_regs *scratch);

/* These two append to a chain, at most @most addresses, which is at least one. */
struct sep_parts sep_add_kernel_frames(struct sep_parts parts, struct pt_regs *regs, u32 most);
struct sep_parts sep_add_user_frames(struct sep_parts parts, const struct pt_regs *user, u32 most);

/* Appends a copy of the used part of the stack, from its pointer up. */
struct sep_parts sep_add_user_stack(struct sep_parts parts, const struct pt_regs *user,
				    u32 most_bytes);

#endif
