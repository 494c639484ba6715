// SPDX-License-Identifier: GPL-2.0
#include <linux/mm_types.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/sizes.h>
#include <asm/cpu_entry_area.h>
#include <asm/unwind.h>
#include <sep/ring.h>

#include "stack.h"

/* An end further away than this belongs to some other stack. */
#define LARGEST_STACK SZ_1G
/* How much to copy of a stack whose end is unknown. */
#define BLIND_COPY_BYTES SZ_64K

static bool on_entry_stack(unsigned long sp)
{
	struct cpu_entry_area *area = get_cpu_entry_area(smp_processor_id());

	return sp - (unsigned long)&area->entry_stack_page <= sizeof(area->entry_stack_page);
}

/*
 * While the entry code pushes or pops the user's registers, those at and above the stack pointer
 * are in the task's frame and the others are live.
 */
static struct pt_regs *merge_regs(const struct pt_regs *regs, const struct pt_regs *saved,
				  struct pt_regs *scratch)
{
	size_t live = regs->sp - (unsigned long)saved;

	if (live > offsetof(struct pt_regs, ip))
		return NULL;
	*scratch = *saved;
	memcpy(scratch, regs, live);
	return scratch;
}

/* Under page-table isolation, SYSCALL's entry borrows the stack pointer to switch tables. */
static bool holds_page_tables(unsigned long sp)
{
	return boot_cpu_has(X86_FEATURE_PTI) &&
	       !((sp ^ __native_read_cr3()) & GENMASK_ULL(62, PAGE_SHIFT + 1));
}

struct pt_regs *sep_user_regs(struct pt_regs *regs, struct pt_regs *scratch)
{
	struct pt_regs *saved = task_pt_regs(current);
	bool borrowed;

	if (user_mode(regs))
		return regs;
	if (!sep_has_user_mode(current))
		return NULL;
	/* Just after SYSCALL or before SYSRET: all is the user's, and the address is in RCX. */
	borrowed = holds_page_tables(regs->sp);
	if (borrowed || regs->sp < TASK_SIZE_MAX) {
		if (regs->cx >= TASK_SIZE_MAX || (borrowed && test_thread_flag(TIF_ADDR32)))
			return NULL;
		*scratch = *regs;
		scratch->ip = regs->cx;
		scratch->cs = __USER_CS;
		if (borrowed)
			scratch->sp = get_cpu_entry_area(smp_processor_id())->tss.x86_tss.sp2;
		return scratch;
	}
	/* On the way in, the task's frame still holds its previous entry. */
	if (on_entry_stack(regs->sp))
		return NULL;
	if (regs->sp > (unsigned long)saved && regs->sp <= (unsigned long)(saved + 1))
		saved = merge_regs(regs, saved, scratch);
	return saved && user_mode(saved) && saved->ip && saved->ip < TASK_SIZE_MAX ? saved : NULL;
}

struct sep_parts sep_add_kernel_frames(struct sep_parts parts, struct pt_regs *regs, u32 most)
{
	const u64 *full = parts.end + most;
	struct unwind_state state;

	*parts.end++ = regs->ip;
	/* Given registers, the unwinder starts at the interrupted function's caller. */
	for (unwind_start(&state, current, regs, NULL); !unwind_done(&state) && parts.end != full;
	     unwind_next_frame(&state)) {
		unsigned long address = unwind_get_return_address(&state);

		if (!address)
			break;
		*parts.end++ = address;
	}
	if (parts.end == full || unwind_error(&state))
		parts.flags |= SEP_SAMPLE_KERNEL_CUT;
	return parts;
}

struct sep_parts sep_add_user_frames(struct sep_parts parts, const struct pt_regs *user, u32 most)
{
	const u64 *full = parts.end + most;

	*parts.end++ = user->ip;
	if (sep_user_memory_is_current() && sep_user_window_open((u64 __user *)user->sp, 1)) {
		parts.end = parts.flags & SEP_SAMPLE_32_BIT
				    ? sep_walk_frames(user, parts.end, full, true)
				    : sep_walk_frames(user, parts.end, full, false);
		sep_user_window_close();
	}
	if (parts.end == full)
		parts.flags |= SEP_SAMPLE_FRAMES_CUT;
	return parts;
}

/*
 * Where the stack that holds @sp ends, or 0 if that is unknown. An NMI cannot look up mappings, but
 * the kernel knows where the first stack and the signal stack end, and thread libraries put the
 * thread's control block right above its stack.
 */
static unsigned long stack_end(unsigned long sp)
{
	unsigned long first = current->mm->start_stack, block = current->thread.fsbase;

	if (sp - current->sas_ss_sp < current->sas_ss_size)
		return current->sas_ss_sp + current->sas_ss_size;
	if (!thread_group_leader(current) && block - sp < LARGEST_STACK)
		return block;
	if (first - sp < min_t(unsigned long, rlimit(RLIMIT_STACK), LARGEST_STACK))
		return first + sizeof(u64);
	/* The child of a thread that forked leads its process, but on that thread's stack. */
	return block - sp < LARGEST_STACK ? block : 0;
}

/*
 * Returns the bytes copied. With @skip_holes a page that is not present, such as the untouched part
 * of a large frame, reads as zeros if something after it can be read.
 */
static size_t copy_stack(u8 *to, unsigned long from, size_t bytes, bool skip_holes)
{
	/* A guard region, or a wrong guess at the end, must not cost a whole ring. */
	int holes_left = skip_holes ? 64 : 0;
	size_t done = 0, good = 0;

	while (done < bytes) {
		size_t run = sep_present_bytes(from + done, bytes - done);

		if (run && !copy_from_user_nmi(to + done, (void __user *)(from + done), run)) {
			good = done + run;
		} else if (!run && holes_left--) {
			run = min_t(size_t, bytes - done, PAGE_SIZE - offset_in_page(from + done));
			memset(to + done, 0, run);
		} else {
			break;
		}
		done += run;
	}
	return good;
}

struct sep_parts sep_add_user_stack(struct sep_parts parts, const struct pt_regs *user,
				    u32 most_bytes)
{
	bool readable = sep_user_memory_is_current();
	unsigned long end = readable ? stack_end(user->sp) : 0;
	size_t used = end ? round_up(end - user->sp, sizeof(u64)) : BLIND_COPY_BYTES;
	u64 *words = parts.end + 1;
	size_t wanted = readable ? min_t(size_t, used, most_bytes) : 0;
	size_t copied = copy_stack((u8 *)words, user->sp, wanted, end);

	*parts.end = copied / sizeof(u64);
	parts.end = words + copied / sizeof(u64);
	parts.flags |= SEP_SAMPLE_USER_STACK | (end && copied == used ? 0 : SEP_SAMPLE_STACK_CUT);
	return parts;
}
