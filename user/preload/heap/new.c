// SPDX-License-Identifier: MIT
/*
 * C++'s operator new and operator delete. The standard library's are malloc and free in disguise,
 * and so are those that come with another malloc, although they never call it by name. Those are
 * done here directly. If the program has replaced any of them, every call is passed on untouched,
 * to be recorded when it reaches a patched replacement or malloc.
 */
#include <stdlib.h>

#include "preload/heap/library.h"

/* X(symbol, form). Each takes up to three words, which are passed on whether used or not. */
#define OPERATORS(X)                                       \
	X(_Znwm, NEW)                                      \
	X(_Znam, NEW)                                      \
	X(_ZnwmRKSt9nothrow_t, NEW)                        \
	X(_ZnamRKSt9nothrow_t, NEW)                        \
	X(_ZnwmSt11align_val_t, ALIGNED_NEW)               \
	X(_ZnamSt11align_val_t, ALIGNED_NEW)               \
	X(_ZnwmSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW) \
	X(_ZnamSt11align_val_tRKSt9nothrow_t, ALIGNED_NEW) \
	X(_ZdlPv, DELETE)                                  \
	X(_ZdaPv, DELETE)                                  \
	X(_ZdlPvm, DELETE)                                 \
	X(_ZdaPvm, DELETE)                                 \
	X(_ZdlPvRKSt9nothrow_t, DELETE)                    \
	X(_ZdaPvRKSt9nothrow_t, DELETE)                    \
	X(_ZdlPvSt11align_val_t, DELETE)                   \
	X(_ZdaPvSt11align_val_t, DELETE)                   \
	X(_ZdlPvmSt11align_val_t, DELETE)                  \
	X(_ZdaPvmSt11align_val_t, DELETE)                  \
	X(_ZdlPvSt11align_val_tRKSt9nothrow_t, DELETE)     \
	X(_ZdaPvSt11align_val_tRKSt9nothrow_t, DELETE)

#define AS_NUMBER(symbol, form) NUMBER##symbol,
#define AS_NAME(symbol, form) #symbol,

enum { OPERATORS(AS_NUMBER) OPERATOR_COUNT };
static const char *const names[] = { OPERATORS(AS_NAME) };

typedef void *operator_function(uintptr_t first, uintptr_t second, uintptr_t third);

static operator_function *next_operators[OPERATOR_COUNT];
static enum { UNDECIDED, DIRECT, PASSED_ON } manner;

static bool is_replaced(const char *name)
{
	const char *file = next_file(name);

	if (program_defines(name))
		return true;
	return file && file != next_file("malloc") &&
	       !text_after(text_file_name(file), "libstdc++.") &&
	       !text_after(text_file_name(file), "libc++");
}

void operators_start(void)
{
	bool replaced = sanitized || program_defines("malloc");

	for (unsigned i = 0; i < OPERATOR_COUNT; i++)
		replaced = replaced || is_replaced(names[i]);
	manner = replaced ? PASSED_ON : DIRECT;
}

void operators_forget_late(void)
{
	for (unsigned i = 0; i < OPERATOR_COUNT; i++)
		__atomic_store_n(&next_operators[i], NULL, __ATOMIC_RELAXED);
}

/* Also where a failed request goes, for the C++ library to call the new-handler or to throw. */
static __attribute__((noinline)) void *pass_on(uintptr_t first, uintptr_t second, uintptr_t third,
					       unsigned number)
{
	if (manner == UNDECIDED) {
		library_start();
		if (manner == DIRECT)
			return ((operator_function *)first_symbol(names[number]))(first, second,
										  third);
	}

	/* Found late, since a C program may load its C++ library at any time. */
	operator_function *function = __atomic_load_n(&next_operators[number], __ATOMIC_RELAXED);

	if (!function && !(function = next_operators[number] = next_symbol(names[number])))
		abort();
	return function(first, second, third);
}

#define WORDS uintptr_t first, uintptr_t second, uintptr_t third

/* Any address will do for std::nothrow, so a quick call need not keep the one that it was given. */
#define TAG ((uintptr_t)names)

#define ALLOCATOR(symbol, direct, next_word)                                                   \
	EXPORT void *symbol(WORDS);                                                            \
	void *symbol(WORDS)                                                                    \
	{                                                                                      \
		void *block = likely(manner == DIRECT) ? direct : NULL;                        \
		return likely(block) ? block : pass_on(first, next_word, TAG, NUMBER##symbol); \
	}

#define NEW(symbol) ALLOCATOR(symbol, heap_allocate(first), TAG)
#define ALIGNED_NEW(symbol) ALLOCATOR(symbol, heap_allocate_aligned(second, first), second)

#define DELETE(symbol)                                                 \
	EXPORT void symbol(WORDS);                                     \
	__attribute__((flatten)) void symbol(WORDS)                    \
	{                                                              \
		if (likely(manner == DIRECT))                          \
			heap_free((void *)first);                      \
		else                                                   \
			pass_on(first, second, third, NUMBER##symbol); \
	}

#define DEFINE(symbol, form) form(symbol)

OPERATORS(DEFINE)
