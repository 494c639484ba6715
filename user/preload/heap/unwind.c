// SPDX-License-Identifier: MIT
/*
 * Walks the calling thread's stack. libgcc reads .eh_frame, once for each return address, and the
 * answer is kept as one word: after that a frame costs two loads. A stack with a frame that is too
 * odd for one word, such as a signal's, is left to libgcc's general unwinder.
 */
#include <string.h>
#include <unwind.h>

#include "preload/heap/library.h"

enum { DWARF_BP = 6, DWARF_SP = 7, DWARF_RETURN = 16, DWARF_COLUMNS = 18 };
enum { SAVED_NOWHERE, SAVED_AT_OFFSET, SAVED_UNDEFINED = 6 /* or more, by libgcc's version */ };

/* libgcc keeps this interface, which has no header, for the sake of old programs. */
struct frame_state {
	void *cfa, *eh_pointer;
	long cfa_offset, arguments_size;
	long offsets[DWARF_COLUMNS];
	unsigned short cfa_register, return_column;
	char saved[DWARF_COLUMNS];
};

struct frame_state *__frame_state_for(void *address, struct frame_state *state);
const void *_Unwind_Find_FDE(void *address, void *bases[3]);

extern void *__libc_stack_end;
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

enum rule_kind {
	RULE_UNKNOWN,
	RULE_FROM_SP,
	RULE_FROM_BP,
	RULE_OUTERMOST,
	RULE_ODD,
	RULE_NO_CFI, /* generated code, usually */
	RULE_NOT_CODE,
};

/* How to get from a return address to the next. Distances are in words. */
union rule {
	struct {
		uint32_t kind : 3;
		uint32_t saved_bp : 8; /* below the frame's top; 0 if bp is unchanged */
		uint32_t top : 21; /* above sp or bp */
		uint32_t tag; /* the part of the address that its bucket does not tell */
	};
	uint64_t word;
};

static union rule rule_from(const struct frame_state *state)
{
	long top = state->cfa_offset;
	long saved_bp = state->saved[DWARF_BP] ? -state->offsets[DWARF_BP] : 0;
	union rule rule = { .kind = state->cfa_register == DWARF_SP ? RULE_FROM_SP : RULE_FROM_BP,
			    .top = top / 8,
			    .saved_bp = saved_bp / 8 };

	if (state->saved[DWARF_RETURN] >= SAVED_UNDEFINED)
		return (union rule){ .kind = RULE_OUTERMOST };
	if ((state->cfa_register != DWARF_SP && state->cfa_register != DWARF_BP) ||
	    state->saved[DWARF_RETURN] != SAVED_AT_OFFSET || state->offsets[DWARF_RETURN] != -8 ||
	    state->saved[DWARF_BP] > SAVED_AT_OFFSET || state->saved[DWARF_SP] || top <= 0 ||
	    rule.top * 8L != top || rule.saved_bp * 8L != saved_bp)
		return (union rule){ .kind = RULE_ODD };
	return rule;
}

static __attribute__((noinline)) union rule learn_rule(uintptr_t address)
{
	uint64_t *bucket = process->rules[address % RULE_BUCKETS];
	void *call = (void *)(address - 1), *bases[3];
	bool is_code = mappings_cover(address - 1);
	struct frame_state state;
	union rule rule;

	if (!_Unwind_Find_FDE(call, bases))
		rule = (union rule){ .kind = is_code ? RULE_NO_CFI : RULE_NOT_CODE };
	else if (__frame_state_for(call, &state))
		rule = rule_from(&state);
	else
		rule = (union rule){ .kind = RULE_ODD };
	rule.tag = address / RULE_BUCKETS;
	if (rule.tag == address / RULE_BUCKETS) {
		__atomic_store_n(&bucket[1], bucket[0], __ATOMIC_RELAXED);
		__atomic_store_n(&bucket[0], rule.word, __ATOMIC_RELEASE);
	}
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

struct walk {
	uintptr_t *frames; /* innermost first */
	uint32_t depth, capacity;
	bool whole;
};

/* The top of the stack, if bp points into it and all of it can be read; otherwise 0. */
static uintptr_t stack_top_above(const uintptr_t *sp, const uintptr_t *bp)
{
	enum { LARGEST_STACK = 256 << 20, PAGE = 4096 };
	KEEP_ERRNO;
	/* A thread's descriptor lies just above its stack; the first thread's lies below. */
	uintptr_t top =
		pthread_self() > (uintptr_t)sp ? pthread_self() : (uintptr_t)__libc_stack_end;
	uintptr_t from = (uintptr_t)sp & -PAGE;

	if (bp < sp || (uintptr_t)bp > top - 16 || (uintptr_t)bp % 8 || top - from > LARGEST_STACK)
		return 0;
	if (!self.readable_from || from < self.readable_from) {
		if (madvise((void *)from, top - from, MADV_POPULATE_READ))
			return 0;
		self.readable_from = from;
	}
	return top;
}

/* The dynamic linker's entry point, which runs constructors, has no CFI. */
static bool is_first_frame(uintptr_t sp)
{
	return sp + 32 - (uintptr_t)__libc_stack_end <= 64;
}

/*
 * False if it meets an odd frame. In code without CFI it guesses that bp is a frame pointer. From
 * there on it reads nothing outside the stack, and keeps what it finds only if that leads home.
 */
static inline __attribute__((always_inline)) bool walk_by_rules(struct walk *walk)
{
	const struct process_state *state = process;
	uintptr_t *frames = walk->frames, address, top = UINTPTR_MAX;
	const uintptr_t *sp, *bp;
	uint32_t depth = 0, certain = UINT32_MAX;
	union rule rule;

	__asm__ volatile("mov %%rbp, %2; mov %%rsp, %1; lea 0(%%rip), %0"
			 : "=a"(address), "=c"(sp), "=d"(bp));
	for (;; address = sp[-1]) {
		rule = rule_at(state, address);
		if (unlikely(rule.kind != RULE_FROM_SP && rule.kind != RULE_FROM_BP)) {
			if (rule.kind != RULE_NO_CFI || !(top = stack_top_above(sp, bp)))
				break;
			rule = (union rule){ .kind = RULE_FROM_BP, .top = 2, .saved_bp = 2 };
			certain = depth < certain ? depth + 1 : certain;
		}

		const uintptr_t *above = (rule.kind == RULE_FROM_SP ? sp : bp) + rule.top;

		if (unlikely(depth + 1 == walk->capacity || above <= sp || (uintptr_t)above > top))
			break;
		frames[depth++] = address;
		sp = above;
		if (rule.saved_bp)
			bp = (const uintptr_t *)sp[-(int)rule.saved_bp];
	}
	if (rule.kind != RULE_NOT_CODE && rule.kind != RULE_UNKNOWN)
		frames[depth++] = address;
	walk->whole = rule.kind == RULE_OUTERMOST || is_first_frame((uintptr_t)sp);
	walk->depth = walk->whole || depth == walk->capacity || depth < certain ? depth : certain;
	return rule.kind != RULE_ODD;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *data)
{
	struct walk *walk = data;
	int interrupted;
	uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);

	walk->whole = !address || is_first_frame(_Unwind_GetCFA(context));
	if (!address || walk->depth == walk->capacity ||
	    rule_at(process, address + interrupted).kind == RULE_NOT_CODE)
		return _URC_END_OF_STACK;
	walk->frames[walk->depth++] = address | (interrupted ? HEAP_INTERRUPTED : 0);
	return _URC_NO_REASON;
}

static inline __attribute__((always_inline)) void walk_stack(struct walk *walk)
{
	if (likely(walk_by_rules(walk)))
		return;
	walk->depth = 0;
	_Unwind_Backtrace(take_frame, walk);
}

static inline bool is_own_code(uintptr_t address)
{
	return address - (uintptr_t)__ehdr_start < (uintptr_t)(__etext - __ehdr_start);
}

static inline uint64_t *known_slot(uint64_t stack)
{
	return &process->known_stacks[stack % KNOWN_STACKS];
}

/* Sends the frames that sepctl may not have. A stack is marked known only once it has been sent. */
static __attribute__((noinline)) uint64_t define_stack(const struct walk *walk, uint64_t stack)
{
	uint64_t callers = walk->whole ? HEAP_STACK_WHOLE : HEAP_STACK_CUT;

	for (uint32_t i = walk->depth; i--;) {
		if (is_own_code(walk->frames[i]))
			continue;
		stack = hash_step(stack, walk->frames[i]);
		if (__atomic_load_n(known_slot(stack), __ATOMIC_ACQUIRE) != stack) {
			channel_put(channel_tickets(1), HEAP_FRAME,
				    (struct heap_event){
					    .frame = { walk->frames[i], callers, stack } });
			__atomic_store_n(known_slot(stack), stack, __ATOMIC_RELEASE);
		}
		callers = stack;
	}
	return callers;
}

static inline uint64_t intern_stack(const struct walk *walk)
{
	uint64_t seed = process->stack_seed ^ (uint64_t)walk->whole << 62, stack = seed;

	for (uint32_t i = walk->depth; i--;)
		if (!is_own_code(walk->frames[i]))
			stack = hash_step(stack, walk->frames[i]);
	if (likely(__atomic_load_n(known_slot(stack), __ATOMIC_ACQUIRE) == stack))
		return stack;
	return define_stack(walk, seed);
}

/* A thread that is this deep may have little stack left, so the frames go elsewhere. */
static __attribute__((noinline)) uint64_t capture_deep(const struct walk *shallow)
{
	enum { MOST_FRAMES = 1 << 16 };
	static uintptr_t *spare;
	KEEP_ERRNO;
	struct walk walk = { __atomic_exchange_n(&spare, NULL, __ATOMIC_ACQUIRE), 0, MOST_FRAMES };

	if (!walk.frames && !(walk.frames = map_pages(MOST_FRAMES * sizeof(uintptr_t))))
		return intern_stack(shallow);
	walk_stack(&walk);

	uint64_t stack = intern_stack(&walk);
	uintptr_t *surplus = __atomic_exchange_n(&spare, walk.frames, __ATOMIC_ACQ_REL);

	if (surplus)
		munmap(surplus, MOST_FRAMES * sizeof(uintptr_t));
	return stack;
}

uint64_t stack_capture(void)
{
	uintptr_t frames[256];
	struct walk walk = { frames, 0, sizeof(frames) / sizeof(*frames) };

	walk_stack(&walk);
	return likely(walk.depth < walk.capacity) ? intern_stack(&walk) : capture_deep(&walk);
}

void stack_forget_all(void)
{
	KEEP_ERRNO;

	if (madvise(process->rules, sizeof(process->rules), MADV_DONTNEED))
		memset(process->rules, 0, sizeof(process->rules)); /* the memory is locked */
	process->stack_seed = hash_step(process->stack_seed, 1);
}
