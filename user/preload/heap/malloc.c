// SPDX-License-Identifier: MIT
/* The C functions that the library stands in for. The program's own allocator does the work. */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdlib.h>

#include "preload/heap/library.h"

static void recorded_free(void *block);

/* Until the library has started, no call is skipped but a free. */
static struct {
	void *(*malloc)(size_t size);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t size);
	void *(*realloc)(void *block, size_t size);
	int (*posix_memalign)(void **block, size_t alignment, size_t size);
	void *(*aligned_alloc)(size_t alignment, size_t size);
	void *(*memalign)(size_t alignment, size_t size);
	void *(*valloc)(size_t size);
	void *(*pvalloc)(size_t size);
	int (*dlclose)(void *handle);
	int (*pthread_setname_np)(pthread_t thread, const char *name);
} next = { .free = recorded_free };

static bool started;

void *next_symbol(const char *name)
{
	void *symbol = dlsym(RTLD_NEXT, name);

	if (!symbol)
		dlerror(); /* not for the program to find */
	return symbol;
}

bool program_defines(const char *name)
{
	const ElfW(Sym) *symbol = NULL;
	Dl_info found, own;

	/* An executable that only takes a function's address has an undefined symbol for it. */
	return dladdr1(dlsym(RTLD_DEFAULT, name), &found, (void **)&symbol, RTLD_DL_SYMENT) &&
	       dladdr(&next, &own) && found.dli_fbase != own.dli_fbase && symbol &&
	       symbol->st_shndx != SHN_UNDEF;
}

/* The child may be about to give up the right to open sepctl's memory. */
static void connect_child(void)
{
	self.random = self.countdown = 0;
	channel_ready();
}

/* There is one thread as yet: creating another allocates. */
__attribute__((noinline)) void library_start(void)
{
	if (started)
		return;

	KEEP_ERRNO;
	bool was_busy = self.busy;

	started = self.busy = true;
	FIND_NEXT(malloc);
	FIND_NEXT(free);
	FIND_NEXT(calloc);
	FIND_NEXT(realloc);
	FIND_NEXT(posix_memalign);
	FIND_NEXT(aligned_alloc);
	FIND_NEXT(memalign);
	FIND_NEXT(valloc);
	FIND_NEXT(pvalloc);
	FIND_NEXT(dlclose);
	FIND_NEXT(pthread_setname_np);
	exec_start();
	channel_open();
	track_start();
	if (channel_ready()) {
		channel_put(channel_tickets(1), HEAP_LAUNCHED, (struct heap_event){ 0 });
		patch_allocators();
	}
	pthread_atfork(NULL, NULL, connect_child);
	self.busy = was_busy;
}

/* The first of all constructors, ahead of any that calls the executable's malloc, and of libc's. */
static __attribute__((constructor)) void start_first(int count, char **words, char **environment)
{
	if (!environ)
		environ = environment;
	library_start();
	operators_start();
}

/* Begins a call that was not skipped. False if it is nested in another. */
static inline bool enter(void)
{
	if (unlikely(!started))
		library_start();
	if (unlikely(self.busy))
		return false;
	self.busy = true;
	return true;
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
	({                                   \
		bool entered_ = enter();     \
		leave(entered_, call, size); \
	})

/* The common functions keep their slow halves apart, so that the quick halves need no frame. */
static __attribute__((noinline, flatten)) void *recorded_malloc(size_t size)
{
	return RECORDED(next.malloc(size), size);
}

static __attribute__((noinline)) void *recorded_calloc(size_t count, size_t size)
{
	return RECORDED(next.calloc(count, size), count * size);
}

static __attribute__((noinline, flatten)) void recorded_free(void *block)
{
	if (enter()) {
		track_free(block);
		self.busy = false;
	}
	next.free(block);
}

static __attribute__((noinline)) void *recorded_realloc(void *old, size_t size, bool skipped)
{
	if (!enter())
		return next.realloc(old, size);

	struct resize resize;

	track_resize_begin(&resize, old);

	void *block = next.realloc(old, size);

	track_resize_end(&resize, block || !size);
	if (!skipped)
		track_allocation(block, size);
	self.busy = false;
	return block;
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
	if (skips_allocation(size))
		return next.memalign(alignment, size);
	return RECORDED(next.memalign(alignment, size), size);
}

static void *heap_resize(void *block, size_t size)
{
	bool skipped = skips_allocation(size);

	if (skipped && skips_free(block))
		return next.realloc(block, size);
	return recorded_realloc(block, size, skipped);
}

EXPORT void *malloc(size_t size) __attribute__((alias("heap_allocate")));
EXPORT void free(void *block) __attribute__((alias("heap_free")));
EXPORT void *realloc(void *block, size_t size) __attribute__((alias("heap_resize")));
EXPORT void *memalign(size_t alignment, size_t size)
	__attribute__((alias("heap_allocate_aligned")));

EXPORT void *calloc(size_t count, size_t size)
{
	return skips_allocation(count * size) ? next.calloc(count, size)
					      : recorded_calloc(count, size);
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

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
	if (skips_allocation(size))
		return next.posix_memalign(block, alignment, size);

	bool entered = enter();
	int failure = next.posix_memalign(block, alignment, size);

	leave(entered, failure ? NULL : *block, size);
	return failure;
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
	if (skips_allocation(size))
		return next.aligned_alloc(alignment, size);
	return RECORDED(next.aligned_alloc(alignment, size), size);
}

EXPORT void *valloc(size_t size)
{
	return skips_allocation(size) ? next.valloc(size) : RECORDED(next.valloc(size), size);
}

EXPORT void *pvalloc(size_t size)
{
	return skips_allocation(size) ? next.pvalloc(size) : RECORDED(next.pvalloc(size), size);
}

EXPORT int dlclose(void *handle)
{
	library_start();

	int result = next.dlclose(handle);

	if (enter()) {
		if (channel_ready() && mappings_refresh())
			stack_forget_all();
		self.busy = false;
	}
	return result;
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
	library_start();

	int result = next.pthread_setname_np(thread, name);

	if (header)
		__atomic_add_fetch(&process->epoch, 1, __ATOMIC_RELAXED);
	return result;
}
