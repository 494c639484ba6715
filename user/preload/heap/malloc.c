// SPDX-License-Identifier: MIT
/* The C functions that the library stands in for. The program's own allocator does the work. */
#include <malloc.h>
#include <stdlib.h>

#include "preload/heap/library.h"

struct allocator {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	int (*posix_memalign)(void **block, size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
};

static void early_free(void *block);

/* Until the library has started, no call is skipped but a free. */
static struct allocator next = { .free = early_free };

/* __libc_malloc and its kin. Another malloc may be built on them, and only one may be sampled. */
static struct allocator inner;
static bool inner_is_ignored;

static void early_free(void *block)
{
	library_start();
	next.free(block);
}

static void *take_over_inner(const char *name, const char *inner_name)
{
	if (!inner_is_ignored && !next_is_libc(name) && next_is_libc(inner_name))
		symbols_redirect_libc(name, inner_name);
	return take_over(inner_name);
}

#define TAKE_OVER_BOTH(name) (inner.name = take_over_inner(#name, "__libc_" #name), TAKE_OVER(name))

void malloc_start(void)
{
	inner_is_ignored =
		!next_is_libc("malloc") && (sanitized || !header || header->sample_bytes);
	TAKE_OVER_BOTH(malloc);
	TAKE_OVER_BOTH(free);
	TAKE_OVER_BOTH(calloc);
	TAKE_OVER_BOTH(realloc);
	TAKE_OVER_BOTH(memalign);
	TAKE_OVER(posix_memalign);
	TAKE_OVER(aligned_alloc);
	TAKE_OVER(valloc);
	TAKE_OVER(pvalloc);
}

/* Whether a call is to be handed on with a jump, so that its caller shows. */
static inline bool stands_aside(void)
{
	if (unlikely(!started))
		library_start();
	return unlikely(sanitized);
}

static inline void *leave(bool entered, void *block, size_t size)
{
	if (likely(entered)) {
		track_allocation(block, size);
		self.busy = false;
	}
	return block;
}

/* The value of `call`, which allocates `size` bytes, recorded. */
#define RECORDED(call, size)                 \
	(stands_aside() ? call : ({          \
		bool entered_ = enter();     \
		leave(entered_, call, size); \
	}))

#define SAMPLED(call, size) (skips_allocation(size) ? call : RECORDED(call, size))

/* malloc and free keep their slow halves apart, so that the quick halves need no frame. */
static __attribute__((noinline, flatten)) void *recorded_malloc(size_t size)
{
	return RECORDED(next.malloc(size), size);
}

static inline void record_free(void *block)
{
	if (!stands_aside() && enter()) {
		track_free(block);
		self.busy = false;
	}
}

static __attribute__((noinline, flatten)) void recorded_free(void *block)
{
	record_free(block);
	next.free(block);
}

static __attribute__((noinline)) void *record_resize(const struct allocator *allocator, void *old,
						     size_t size, bool skipped)
{
	struct resize resize;

	track_resize_begin(&resize, old);

	void *block = allocator->realloc(old, size);

	track_resize_end(&resize, block || !size);
	if (!skipped)
		track_allocation(block, size);
	self.busy = false;
	return block;
}

static __attribute__((noinline)) void *recorded_realloc(const struct allocator *allocator,
							void *old, size_t size, bool skipped)
{
	if (stands_aside() || !enter())
		return allocator->realloc(old, size);
	return record_resize(allocator, old, size, skipped);
}

void *heap_allocate(size_t size)
{
	return skips_allocation(size) ? next.malloc(size) : recorded_malloc(size);
}

void heap_free(void *block)
{
	if (skips_free(block))
		next.free(block);
	else
		recorded_free(block);
}

void *heap_allocate_aligned(size_t alignment, size_t size)
{
	return SAMPLED(next.memalign(alignment, size), size);
}

static void *heap_resize(void *block, size_t size)
{
	bool skipped = skips_allocation(size);

	if (skipped && skips_free(block))
		return next.realloc(block, size);
	return recorded_realloc(&next, block, size, skipped);
}

EXPORT void *malloc(size_t size) __attribute__((alias("heap_allocate")));
EXPORT void free(void *block) __attribute__((alias("heap_free")));
EXPORT void *realloc(void *block, size_t size) __attribute__((alias("heap_resize")));
EXPORT void *memalign(size_t alignment, size_t size)
	__attribute__((alias("heap_allocate_aligned")));

EXPORT void *calloc(size_t count, size_t size)
{
	return SAMPLED(next.calloc(count, size), count * size);
}

EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes)) {
		errno = ENOMEM;
		return NULL;
	}
	return realloc(block, bytes); /* which may be the executable's */
}

/* Other names for free, which glibc has had before 2.26 or from 2.43 on. */
static void free_plainly(void *block)
{
	free(block); /* which may be the executable's */
}

EXPORT void own_cfree(void *block) __asm__("cfree") __attribute__((alias("free_plainly")));
EXPORT void own_free_sized(void *block) __asm__("free_sized")
	__attribute__((alias("free_plainly")));
EXPORT void own_free_aligned_sized(void *block) __asm__("free_aligned_sized")
	__attribute__((alias("free_plainly")));

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	if (skips_allocation(size) || stands_aside())
		return next.posix_memalign(block, alignment, size);

	bool entered = enter();
	int failure = next.posix_memalign(block, alignment, size);

	leave(entered, failure ? NULL : *block, size);
	return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	return SAMPLED(next.aligned_alloc(alignment, size), size);
}

EXPORT void *valloc(size_t size)
{
	return SAMPLED(next.valloc(size), size);
}

EXPORT void *pvalloc(size_t size)
{
	return SAMPLED(next.pvalloc(size), size);
}

/* No header declares these. */
EXPORT __typeof__(malloc) __libc_malloc;
EXPORT __typeof__(free) __libc_free;
EXPORT __typeof__(calloc) __libc_calloc;
EXPORT __typeof__(realloc) __libc_realloc;
EXPORT __typeof__(memalign) __libc_memalign;

static bool skips_inner(size_t size)
{
	return stands_aside() || inner_is_ignored || skips_allocation(size);
}

void *__libc_malloc(size_t size)
{
	return skips_inner(size) ? inner.malloc(size) : RECORDED(inner.malloc(size), size);
}

void *__libc_calloc(size_t count, size_t size)
{
	if (skips_inner(count * size))
		return inner.calloc(count, size);
	return RECORDED(inner.calloc(count, size), count * size);
}

void *__libc_memalign(size_t alignment, size_t size)
{
	if (skips_inner(size))
		return inner.memalign(alignment, size);
	return RECORDED(inner.memalign(alignment, size), size);
}

void *__libc_realloc(void *block, size_t size)
{
	return recorded_realloc(&inner, block, size, skips_inner(size));
}

void __libc_free(void *block)
{
	record_free(block);
	inner.free(block);
}
