// SPDX-License-Identifier: MIT
/*
 * Allocators that preloading does not reach. One inside the executable is called without the
 * dynamic linker, so its functions get a jump to hook_entry; sepctl, which can read symbols and
 * instructions, says where and how. A sanitizer's reports its own work.
 */
#ifndef __clang__
#pragma GCC target("general-regs-only") /* hook_skip runs before the vector registers are saved */
#endif
#include <string.h>
#include <sys/auxv.h>
#include <unwind.h>

#include "preload/heap/library.h"

enum { JUMP_REACH = 1 << 30, SEARCH_STEP = 1 << 16 };

struct stub {
	uint8_t original[DETOUR_CODE_BYTES];
	/* push $number; jmp *entry(%rip) */
	struct __attribute__((packed)) {
		uint8_t push;
		uint32_t number;
		uint8_t jump[6];
		void (*entry)(void);
	} way_in;
};

struct hook {
	uintptr_t (*original)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
	struct heap_signature signature;
};

static struct hook hooks[2 * HEAP_MOST_HOOKS];
static unsigned hook_count;

void hook_entry(void);

#define FOR_ASSEMBLY __attribute__((used))

struct registers {
	uintptr_t arguments[6], result;
};

bool hook_skip(unsigned number, struct registers *registers);
void hook_record(unsigned number, struct registers *registers);
_Unwind_Reason_Code hook_abandoned(int version, _Unwind_Action actions);

static inline uintptr_t argument(const struct registers *registers, unsigned number,
				 uintptr_t otherwise)
{
	return number ? registers->arguments[number - 1] : otherwise;
}

static inline size_t size_of(const struct hook *hook, const struct registers *registers)
{
	size_t size;

	return __builtin_mul_overflow(argument(registers, hook->signature.count, 1),
				      argument(registers, hook->signature.size, 0), &size)
		       ? SIZE_MAX
		       : size;
}

static inline void *old_block(const struct hook *hook, const struct registers *registers)
{
	return (void *)argument(registers, hook->signature.block, 0);
}

/* With that countdown for the requests that the function makes in turn. */
static inline void call_original(const struct hook *hook, struct registers *registers,
				 uint64_t countdown)
{
	const uintptr_t *words = registers->arguments;
	uint64_t outer = self.countdown;

	if (!hook->signature.size) {
		hook->original(words[0], words[1], words[2], words[3], words[4], words[5]);
		return;
	}
	self.countdown = countdown;
	registers->result =
		hook->original(words[0], words[1], words[2], words[3], words[4], words[5]);
	self.countdown = outer;
}

/* `last` may be the same block without its header, and so still be temporary. */
static inline void call_free(const struct hook *hook, struct registers *registers, uintptr_t last)
{
	self.last_block = last;
	call_original(hook, registers, 0);
	self.last_block = 0;
}

/*
 * Makes the call, and is true, if there is nothing to record. Without this short cut, sampling a
 * C++ program with jemalloc linked in takes 40% more CPU time.
 */
FOR_ASSEMBLY bool hook_skip(unsigned number, struct registers *registers)
{
	const struct hook *hook = &hooks[number];
	uintptr_t last = self.last_block;

	if (hook->signature.block && !skips_free(old_block(hook, registers)))
		return false;
	if (!hook->signature.size)
		call_free(hook, registers, last);
	else if (skips_allocation(size_of(hook, registers)))
		call_original(hook, registers, UINT64_MAX);
	else
		return false;
	return true;
}

/*
 * A function that only puts a header on one of malloc's blocks is recorded at malloc's address.
 * The compiler may have inlined its counterpart, and then that is the only free to be seen.
 */
static void *without_header(char *block, size_t size)
{
	enum { LONGEST_TRAILER = 128 };
	size_t offset = block - (char *)self.inner.block;

	if (!self.inner.block || offset > self.inner.size ||
	    self.inner.size > size + 2 * offset + LONGEST_TRAILER)
		return block;
	return self.inner.block;
}

static void *new_block(const struct hook *hook, const struct registers *registers)
{
	if (!hook->signature.result)
		return (void *)registers->result;
	return (int)registers->result ? NULL
				      : *(void **)argument(registers, hook->signature.result, 0);
}

static void record_request(const struct hook *hook, struct registers *registers)
{
	size_t size = size_of(hook, registers);
	bool skipped = skips_allocation(size), was_hooked = self.hooked;
	struct resize resize;

	self.busy = true;
	track_resize_begin(&resize, old_block(hook, registers));
	self.busy = false;
	self.hooked = true;
	self.inner.block = NULL;
	call_original(hook, registers, 0);
	self.hooked = was_hooked;

	void *block = new_block(hook, registers);

	self.busy = true;
	track_resize_end(&resize, block || !size);
	if (!skipped)
		track_allocation(block ? without_header(block, size) : NULL, size);
	self.busy = false;
}

/*
 * Patched functions call each other, and malloc, so only the outermost request counts. Frees count
 * at any depth: a second free of a block means nothing.
 */
FOR_ASSEMBLY void hook_record(unsigned number, struct registers *registers)
{
	const struct hook *hook = &hooks[number];
	void *block = old_block(hook, registers);

	if (self.busy) {
		call_original(hook, registers, UINT64_MAX);
	} else if (hook->signature.size) {
		record_request(hook, registers);
	} else {
		uintptr_t last = self.last_block;

		self.busy = true;
		track_free(block);
		self.busy = false;
		call_free(hook, registers, last);
	}
}

/*
 * hook_entry's personality, called when std::bad_alloc passes through. A cleanup would need the
 * unwinder that is throwing, which this library is not linked with.
 */
FOR_ASSEMBLY _Unwind_Reason_Code hook_abandoned(int version, _Unwind_Action actions)
{
	if (actions & _UA_CLEANUP_PHASE) {
		self.hooked = false;
		self.random = self.countdown = 0;
	}
	return _URC_CONTINUE_UNWIND;
}

bool sanitized;

/* The thread's own countdown stays 0, so that the library's malloc counts nothing. */
static void allocated(void *block, size_t size)
{
	if (!enter())
		return;
	self.countdown = self.sanitizer_countdown;
	if (!skips_allocation(size))
		track_allocation(block, size);
	self.sanitizer_countdown = self.countdown;
	self.countdown = 0;
	self.busy = false;
}

static void freed(void *block)
{
	if (!enter())
		return;
	self.countdown = self.sanitizer_countdown;
	track_free(block);
	self.countdown = 0;
	self.busy = false;
}

/* A sanitizer judges a call by its caller, so nothing may stand between the two. */
static void sanitizer_listen(int (*install)(void *on_malloc, void *on_free))
{
	sanitized = true;
	install(allocated, freed);
}

void sanitizer_start(void)
{
	if (!first_symbol(SANITIZER_HOOKS) || !first_symbol(SANITIZER_SIZE))
		return;
	sanitizer_listen(first_symbol(SANITIZER_HOOKS));
	/* ASan's library refuses to start unless it is the first that has a name. */
	symbols_unlist_library();
}

/* Below the file, since the program's break grows above it. */
static struct stub *map_near(uintptr_t address, size_t size)
{
	for (uintptr_t below = SEARCH_STEP; below < JUMP_REACH && below < address;
	     below += SEARCH_STEP) {
		void *pages = map_pages((address - below) & -PAGE, size,
					MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

		if (pages)
			return pages;
	}
	return NULL;
}

/* This and the rest return 0, or an error number. */
static int fill_stub(struct stub *stub, const struct heap_hook *wanted)
{
	const struct detour *detour = &wanted->detour;
	int64_t shift = wanted->function - (uintptr_t)stub->original;

	/* A debugger may have put a breakpoint there. */
	for (int i = 0; i < DETOUR_JUMP_BYTES; i++)
		if (((uint8_t *)wanted->function)[i] != detour->replaced[i])
			return EBUSY;
	memcpy(stub->original, detour->code, sizeof(detour->code));
	for (uint64_t left = detour->distances; left; left &= left - 1) {
		uint8_t *field = stub->original + __builtin_ctzll(left);
		int32_t distance;

		memcpy(&distance, field, sizeof(distance));
		if (__builtin_add_overflow(distance, shift, &distance))
			return ERANGE;
		memcpy(field, &distance, sizeof(distance));
	}
	stub->way_in = (__typeof__(stub->way_in)){
		.push = 0x68, .number = hook_count, .jump = { 0xff, 0x25 }, .entry = hook_entry
	};
	hooks[hook_count++] =
		(struct hook){ .original = (void *)stub->original, .signature = wanted->signature };
	return 0;
}

static int divert(uint8_t *function, const void *to)
{
	int32_t distance;

	if (__builtin_sub_overflow((intptr_t)to, (intptr_t)function + DETOUR_JUMP_BYTES, &distance))
		return ERANGE;

	/* Executable throughout: a system that forbids that must not leave the page without. */
	int failure = protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);

	if (failure)
		return failure;
	function[0] = 0xe9;
	__builtin_memcpy(function + 1, &distance, sizeof(distance));
	return protect(function, DETOUR_JUMP_BYTES, PROT_READ | PROT_EXEC);
}

static int install(const struct heap_hook *wanted, unsigned count)
{
	struct stub *stubs = map_near(wanted->function, count * sizeof(*stubs));
	int failure = stubs ? 0 : ENOMEM;

	for (unsigned i = 0; i < count && !failure; i++)
		failure = fill_stub(&stubs[i], &wanted[i]);
	if (!failure)
		failure = protect(stubs, count * sizeof(*stubs), PROT_READ | PROT_EXEC);
	for (unsigned i = 0; i < count && !failure; i++)
		failure = divert((void *)wanted[i].function, &stubs[i].way_in);
	return failure;
}

/* Patches the file that has code at `address`. */
static int patch_file(uintptr_t address, enum heap_event_kind question)
{
	const struct heap_answer *answer = &process->ring->answer;

	if (!channel_ask(question, address))
		return 0;
	if (answer->sanitizer_hooks)
		sanitizer_listen((void *)answer->sanitizer_hooks);
	return answer->count ? install(answer->hooks, answer->count) : 0;
}

int patch_allocators(void)
{
	int failure = patch_file(getauxval(AT_ENTRY), HEAP_ASK_PROGRAM);

	if (next_is_libc("malloc"))
		return failure;
	return patch_file((uintptr_t)next_symbol("malloc"), HEAP_ASK_LIBRARY) ?: failure;
}
