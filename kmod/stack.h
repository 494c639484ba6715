/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the current task's stacks from an NMI. */
#ifndef SEP_STACK_H
#define SEP_STACK_H

#include <linux/nospec.h>
#include <linux/ptrace.h>
#include <linux/sizes.h>

#include "user_memory.h"

/* Nothing is mapped below this. */
#define SEP_LOWEST_STACK SZ_64K
/* A frame that is further than this from the one before may be no frame, and not mapped. */
#define SEP_NEAR_FRAME SZ_16K
/* A chain may step down to another stack, out of a signal handler or a coroutine, this often. */
#define SEP_MOST_STACK_SWITCHES 2

/* A sample being written: where its next part goes, and its flags so far. Fits two registers. */
struct sep_parts {
	u64 *end;
	u32 flags;
};

static inline bool sep_has_user_mode(const struct task_struct *task)
{
	return task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER | PF_EXITING));
}

/*
 * Appends the return addresses of a chain of frame pointers, with the window on user memory open.
 * Code built without them has anything in that register, so most chains end in a wild pointer.
 */
static __always_inline u64 *sep_walk_frames(const struct pt_regs *user, u64 *out, const u64 *full,
					    bool narrow)
{
	unsigned long fp = narrow ? (u32)user->bp : user->bp;
	unsigned long floor = narrow ? (u32)user->sp : user->sp;
	unsigned long limit = TASK_SIZE_MAX - 2 * sizeof(u64);
	int switches = 0;

	/* Without five-level paging it is a constant, too wide for array_index_nospec()'s cmp. */
	OPTIMIZER_HIDE_VAR(limit);
	if (fp < floor)
		return out;
	for (; out != full && !(fp & 3); out++) {
		const u64 __user *frame = (u64 __user *)array_index_nospec(fp, limit);

		if (unlikely(fp - floor >= SEP_NEAR_FRAME) &&
		    (fp < SEP_LOWEST_STACK ||
		     (fp < floor && switches++ == SEP_MOST_STACK_SWITCHES) ||
		     !sep_present_bytes(fp, 1)))
			break;
		floor = fp + 1;
		unsafe_get_user(fp, &frame[0], fault);
		if (narrow) {
			*out = fp >> 32;
			fp = (u32)fp;
		} else {
			unsafe_get_user(*out, &frame[1], fault);
		}
	}
fault:
	return out;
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
