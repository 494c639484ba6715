// SPDX-License-Identifier: GPL-2.0
#include <linux/mm_types.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/sizes.h>
#include <asm/cpu_entry_area.h>
#include <asm/unwind.h>
#include <sep/ring.h>

#include "stack.h"

/* A chain may step down to another stack, out of a signal handler or a coroutine, this often. */
#define MOST_STACK_SWITCHES 2
/* Nothing is mapped below this, and a fault costs more than a whole sample. */
#define LOWEST_STACK SZ_64K
/* An end further away than this belongs to some other stack. */
#define LARGEST_STACK SZ_1G
/* How much to copy of a stack whose end is unknown. */
#define BLIND_COPY_BYTES SZ_64K
#define SMALL_COPY_BYTES 256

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

struct pt_regs *sep_user_regs(struct pt_regs *regs, struct pt_regs *scratch)
{
	struct pt_regs *saved = task_pt_regs(current);

	if (user_mode(regs))
		return regs;
	if (!sep_has_user_mode(current))
		return NULL;
	/* Just after SYSCALL or before SYSRET: all is the user's, and the address is in RCX. */
	if (regs->sp < TASK_SIZE_MAX) {
		if (regs->cx >= TASK_SIZE_MAX)
			return NULL;
		*scratch = *regs;
		scratch->ip = regs->cx;
		scratch->cs = __USER_CS;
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

/* Whether a chain that has come as far as @floor can go on to a frame at @fp. */
static __always_inline bool is_plausible(unsigned long fp, unsigned long floor, int *switches)
{
	if (unlikely(fp & 3))
		return false;
	return likely(fp >= floor) || (fp >= LOWEST_STACK && (*switches)++ < MOST_STACK_SWITCHES);
}

/* One check and one user-access window serve the whole walk. */
static __always_inline u64 *walk_own_frames(const struct pt_regs *user, u64 *out, const u64 *full)
{
	const unsigned long limit = TASK_SIZE_MAX - 2 * sizeof(u64);
	unsigned long fp = user->bp, floor = user->sp;
	int switches = 0;

	pagefault_disable();
	if (user_access_begin((void __user *)fp, 2 * sizeof(u64))) {
		while (out != full && fp < limit && is_plausible(fp, floor, &switches)) {
			const u64 __user *frame = (u64 __user *)array_index_nospec(fp, limit);

			floor = fp + 1;
			unsafe_get_user(fp, &frame[0], fault);
			unsafe_get_user(*out, &frame[1], fault);
			out++;
		}
	fault:
		user_access_end();
	}
	pagefault_enable();
	return out;
}

static noinline u64 *walk_frames(const struct pt_regs *user, u64 *out, const u64 *full, bool narrow)
{
	unsigned long fp = narrow ? (u32)user->bp : user->bp;
	unsigned long floor = narrow ? (u32)user->sp : user->sp;
	int switches = 0;

	while (out != full && is_plausible(fp, floor, &switches)) {
		union {
			u64 wide[2];
			u32 narrow[2];
		} frame;

		if (copy_from_user_nmi(&frame, (void __user *)fp,
				       narrow ? sizeof(frame.narrow) : sizeof(frame.wide)))
			break;
		floor = fp + 1;
		fp = narrow ? frame.narrow[0] : frame.wide[0];
		*out++ = narrow ? frame.narrow[1] : frame.wide[1];
	}
	return out;
}

struct sep_parts sep_add_user_frames(struct sep_parts parts, const struct pt_regs *user, u32 most,
				     bool own_mm)
{
	bool narrow = parts.flags & SEP_SAMPLE_32_BIT;
	u64 *out = parts.end, *full = out + most;

	*out++ = user->ip;
	/* Code built without frame pointers has anything in that register. */
	if (user->bp >= user->sp) {
		if (likely(own_mm && !narrow))
			out = walk_own_frames(user, out, full);
		else
			out = walk_frames(user, out, full, narrow);
	}
	return (struct sep_parts){ out, parts.flags | (out == full ? SEP_SAMPLE_FRAMES_CUT : 0) };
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
	/* A guard region, or a wrong guess at the end, must not cost a fault for every page. */
	int holes_left = skip_holes ? 64 : 0;
	size_t done = 0, good = 0;

	while (done < bytes) {
		size_t missing =
			copy_from_user_nmi(to + done, (void __user *)(from + done), bytes - done);
		size_t hole;

		if (missing < bytes - done)
			good = bytes - missing;
		done = bytes - missing;
		if (!holes_left--)
			break;
		hole = min_t(size_t, missing, PAGE_SIZE - offset_in_page(from + done));
		memset(to + done, 0, hole);
		done += hole;
	}
	return good;
}

/* A few words are quicker to read one by one, and need not stop at the stack's end. */
static __always_inline u64 *copy_own_words(u64 *out, unsigned long sp, size_t bytes)
{
	const u64 __user *from = (u64 __user *)sp;
	const u64 *full = out + bytes / sizeof(u64);

	pagefault_disable();
	if (user_access_begin(from, bytes)) {
		for (; out != full; out++, from++)
			unsafe_get_user(*out, from, fault);
	fault:
		user_access_end();
	}
	pagefault_enable();
	return out;
}

static noinline u64 *copy_used_part(u64 *out, unsigned long sp, size_t most_bytes, u32 *flags)
{
	unsigned long end = current->mm ? stack_end(sp) : 0;
	size_t used = end ? round_up(end - sp, sizeof(u64)) : BLIND_COPY_BYTES;
	size_t copied = copy_stack((u8 *)out, sp, min(used, most_bytes), end);

	if (end && copied == used)
		*flags &= ~SEP_SAMPLE_STACK_CUT;
	return out + copied / sizeof(u64);
}

struct sep_parts sep_add_user_stack(struct sep_parts parts, const struct pt_regs *user,
				    u32 most_bytes, bool own_mm)
{
	u32 flags = parts.flags | SEP_SAMPLE_USER_STACK | SEP_SAMPLE_STACK_CUT;
	u64 *words = parts.end + 1;
	u64 *end = own_mm && most_bytes <= SMALL_COPY_BYTES
			   ? copy_own_words(words, user->sp, most_bytes)
			   : copy_used_part(words, user->sp, most_bytes, &flags);

	*parts.end = end - words;
	return (struct sep_parts){ end, flags };
}
