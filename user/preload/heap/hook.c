// SPDX-License-Identifier: MIT
/*
 * Stands in for the functions that patch.c diverts. These call each other, and malloc, so only the
 * outermost request counts. Frees count at any depth: a second free of a block means nothing.
 */
#ifndef __clang__
#pragma GCC target("general-regs-only") /* hook_skip runs before the vector registers are saved */
#endif
#include <unwind.h>

#include "preload/heap/library.h"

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

/* Makes the call, and is true, if there is nothing to record. */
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
