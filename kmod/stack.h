/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the current task's stacks from an NMI. */
#ifndef SEP_STACK_H
#define SEP_STACK_H

#include <linux/nospec.h>
#include <linux/ptrace.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

/* A sample being written: where its next part goes, and its flags so far. Fits two registers. */
struct sep_parts {
	u64 *end;
	u32 flags;
};

static inline bool sep_has_user_mode(const struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING));
}

/* The task's registers in user mode, possibly built in @scratch. NULL if there are none to trust.
 */
struct pt_regs *sep_user_regs(struct pt_regs *regs, struct pt_regs *scratch);

/* These two append to a chain, at most @most addresses, which is at least one. */
struct sep_parts sep_add_kernel_frames(struct sep_parts parts, struct pt_regs *regs, u32 most);
/* @own_mm: the NMI interrupted user mode, so the address space cannot be half switched. */
struct sep_parts sep_add_user_frames(struct sep_parts parts, const struct pt_regs *user, u32 most,
				     bool own_mm);

struct sep_parts sep_add_user_stack(struct sep_parts parts, const struct pt_regs *user,
				    u32 most_bytes, bool own_mm);

/* Only for an NMI that interrupted user mode; a third of the cost of copy_from_user_nmi(). */
static __always_inline bool sep_read_own_word(unsigned long address, u64 *word)
{
	const u64 __user *from = (const u64 __user *)address;
	bool done = false;

	pagefault_disable();
	if (likely(user_access_begin(from, sizeof(*from)))) {
		unsafe_get_user(*word, from, fault);
		done = true;
	fault:
		user_access_end();
	}
	pagefault_enable();
	return done;
}

#endif
