// SPDX-License-Identifier: MIT
/*
 * Walks the calling thread's stack. .eh_frame is read once for each return address, and the answer
 * is kept as one word: after that a frame costs two loads. Frames are hashed as they are met, and
 * stored only when a stack is new, so a walk takes almost none of the caller's stack.
 */
#include <string.h>
#include <ucontext.h>

#include "preload/heap/library.h"

extern void *__libc_stack_end;

static __attribute__((noinline)) union rule learn_rule(uintptr_t address)
{
	uint64_t *bucket = process->rules[address % RULE_BUCKETS];

	if (address / RULE_BUCKETS > UINT32_MAX)
		return (union rule){ .kind = RULE_NOT_CODE };

	struct loaded_file file = loaded_file_at(address - 1);
	bool is_code = mappings_cover(address - 1, file);
	union rule rule = cfi_rule(file.frame_index, address - 1);

	if (rule.kind == RULE_NO_CFI && !is_code)
		rule.kind = RULE_NOT_CODE;
	rule.tag = address / RULE_BUCKETS;
	__atomic_store_n(&bucket[1], bucket[0], __ATOMIC_RELAXED);
	__atomic_store_n(&bucket[0], rule.word, __ATOMIC_RELEASE);
	return rule;
}

static inline union rule rule_at(const struct process_state *state, uintptr_t address)
{
	const uint64_t *bucket = state->rules[address % RULE_BUCKETS];
	union rule rule = { .word = __atomic_load_n(&bucket[0], __ATOMIC_RELAXED) };

	if (likely(rule.tag == address / RULE_BUCKETS))
		return rule;
	rule.word = __atomic_load_n(&bucket[1], __ATOMIC_RELAXED);
	return rule.tag == address / RULE_BUCKETS ? rule : learn_rule(address);
}

/* The top of the stack, if bp points into it and all of it can be read; otherwise 0. */
static __attribute__((noinline)) uintptr_t stack_top_above(uintptr_t sp, uintptr_t bp)
{
	/* The kernel maps nothing else this near the first thread's stack. */
	enum { FIRST_STACK_ROOM = 128 << 20 };
	/* Any other thread's descriptor lies just above its stack. */
	uintptr_t descriptor = (uintptr_t)__builtin_thread_pointer();
	uintptr_t top = descriptor > sp ? descriptor : (uintptr_t)__libc_stack_end;

	if (bp < sp || bp > top - 16 || bp % 8)
		return 0;
	if (top != descriptor)
		return top - sp < FIRST_STACK_ROOM ? top : 0;
	if (!self.stack_start)
		self.stack_start = mappings_start_of(top) ?: top;
	return sp >= self.stack_start ? top : 0;
}

/* The dynamic linker's entry point, which runs constructors, has no CFI. */
static bool is_first_frame(uintptr_t sp)
{
	return sp + 32 - (uintptr_t)__libc_stack_end <= 64;
}

struct walk {
	uint64_t hash;
	uint32_t depth;
	bool whole;
};

struct frame {
	uintptr_t address; /* with HEAP_INTERRUPTED */
	const uintptr_t *sp, *bp;
};

static inline void take_frame(struct walk *walk, uintptr_t *frames, uintptr_t address)
{
	if (address - (uintptr_t)__ehdr_start < (uintptr_t)(__etext - __ehdr_start))
		return;
	if (frames)
		frames[walk->depth] = address;
	walk->depth++;
	walk->hash = hash_step(walk->hash, address);
}

/* Moves to the caller, by a rule that is rare. `top` is UINTPTR_MAX until a frame is guessed. */
static inline bool step_rarely(struct frame *frame, union rule rule, uintptr_t top)
{
	const uintptr_t *sp = frame->sp, *bp = frame->bp;

	if (rule.kind == RULE_SIGNAL && (uintptr_t)sp + sizeof(mcontext_t) <= top) {
		const greg_t *saved = ((const ucontext_t *)sp)->uc_mcontext.gregs;

		*frame = (struct frame){ .address = saved[REG_RIP] | HEAP_INTERRUPTED,
					 .sp = (void *)saved[REG_RSP],
					 .bp = (void *)saved[REG_RBP] };
		return top == UINTPTR_MAX || (frame->sp > sp && (uintptr_t)frame->sp <= top);
	}
	if (rule.kind != RULE_REALIGNED || bp < sp + rule.top || (uintptr_t)bp >= top)
		return false;

	const uintptr_t *above = (void *)bp[-(int)rule.top];

	if (above <= bp || (uintptr_t)above > top)
		return false;
	*frame = (struct frame){ .address = above[-1], .sp = above, .bp = (void *)*bp };
	return true;
}

/*
 * Stores the frames, innermost first, unless `frames` is NULL. In code without CFI it guesses that
 * bp is a frame pointer. From there on it reads nothing outside the stack, and keeps what it finds
 * only if that leads home.
 */
static inline __attribute__((always_inline)) struct walk walk_stack(uintptr_t *frames)
{
	const struct process_state *state = process;
	struct walk walk = { .hash = state->stack_seed };
	/* What is seldom needed is kept out of the registers. */
	volatile struct walk certain = { 0 };
	uintptr_t top = UINTPTR_MAX;
	struct frame at;
	union rule rule;

	__asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
			 : "=a"(at.address), "=c"(at.sp), "=d"(at.bp));
	rule = rule_at(state, at.address);
	while (likely(rule.kind != RULE_NOT_CODE)) {
		take_frame(&walk, frames, at.address);
		if (unlikely(walk.depth == MOST_FRAMES))
			return walk;
		if (unlikely(rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_BP)) {
			if (step_rarely(&at, rule, top)) {
				/* An interrupted address is no return address. */
				rule = rule_at(state, (at.address & ~HEAP_INTERRUPTED) +
							      (rule.kind == RULE_SIGNAL));
				continue;
			}
			if (rule.kind != RULE_NO_CFI ||
			    !(top = stack_top_above((uintptr_t)at.sp, (uintptr_t)at.bp)))
				break;
			rule = (union rule){ .kind = RULE_FROM_BP, .top = 2, .saved_bp = 2 };
			if (!certain.depth)
				certain = walk;
		}

		const uintptr_t *above = (rule.kind == RULE_FROM_SP ? at.sp : at.bp) + rule.top;

		if (unlikely(above <= at.sp || (uintptr_t)above > top))
			break;
		at.sp = above;
		at.address = above[-1];
		if (rule.saved_bp)
			at.bp = (const uintptr_t *)above[-(int)rule.saved_bp];
		rule = rule_at(state, at.address);
	}
	walk.whole = rule.kind == RULE_OUTERMOST || is_first_frame((uintptr_t)at.sp);
	return walk.whole || !certain.depth ? walk : certain;
}

static inline uint64_t *known_slot(uint64_t stack)
{
	return &process->known_stacks[stack % KNOWN_STACKS];
}

/*
 * Sends the frames that sepctl may not have. Callers are hashed from the outermost, so that stacks
 * share them. A stack is marked known only once it has been sent.
 */
static __attribute__((noinline)) uint64_t define_stack(void)
{
	struct frame_buffer *buffer = &process->frame_buffers[self.tid % FRAME_BUFFERS];

	lock(&buffer->lock);

	struct walk walk = walk_stack(buffer->frames);
	uint64_t callers = walk.whole ? HEAP_STACK_WHOLE : HEAP_STACK_CUT;
	uint64_t stack = ~process->stack_seed + walk.whole;

	for (uint32_t i = walk.depth; i--; callers = stack) {
		stack = i ? hash_step(stack, buffer->frames[i]) : walk.hash + walk.whole;
		if (__atomic_load_n(known_slot(stack), __ATOMIC_ACQUIRE) != stack) {
			channel_put(channel_tickets(1), HEAP_FRAME,
				    (struct heap_event){ .frame = { .address = buffer->frames[i],
								    .callers = callers,
								    .stack = stack } });
			__atomic_store_n(known_slot(stack), stack, __ATOMIC_RELEASE);
		}
	}
	unlock(&buffer->lock);
	return callers;
}

uint64_t stack_capture(void)
{
	struct walk walk = walk_stack(NULL);
	uint64_t stack = walk.hash + walk.whole;

	if (likely(__atomic_load_n(known_slot(stack), __ATOMIC_ACQUIRE) == stack))
		return stack;
	return define_stack();
}

void stack_forget_all(void)
{
	memset(process->rules, 0, sizeof(process->rules));
	process->stack_seed = hash_step(process->stack_seed, 1);
}
