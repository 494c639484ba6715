/* SPDX-License-Identifier: MIT */
/*
 * The heap library's parts. It may be entered before its constructor, after exit has begun, and
 * under any lock, so it allocates nothing, keeps no descriptor, has no thread, and makes its system
 * calls directly: they are then neither cancellation points nor someone else's wrappers.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>

#include "preload/heap/protocol.h"

#define EXPORT __attribute__((visibility("default")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

static inline void restore_errno(const int *saved)
{
	errno = *saved;
}

#define KEEP_ERRNO __attribute__((cleanup(restore_errno), unused)) int saved_errno_ = errno

/* Zeroed pages that cost nothing until they are used, or NULL. */
static inline void *map_pages(size_t size)
{
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return pages == MAP_FAILED ? NULL : pages;
}

static inline uint64_t hash_step(uint64_t hash, uint64_t word)
{
	unsigned __int128 product = (unsigned __int128)(hash ^ word) * 0x9e3779b97f4a7c15;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

struct thread_state {
	uint64_t countdown; /* bytes before the next sample; 0 sends every call the slow way */
	void *last_block; /* recorded by this thread's previous call */
	uint64_t countdown_then;
	uint64_t random;
	uint64_t epoch; /* the process's, when this thread last gave its name */
	uint64_t allocations;
	uintptr_t readable_from; /* its stack is known to be readable from here up */
	uint32_t tid;
	bool busy; /* inside the library or the allocator: nested calls are not the program's */
	bool hooked; /* inside a patched function: a request is only noted, in `inner` */
	struct {
		void *block;
		size_t size;
	} inner;
};

extern __thread struct thread_state self;

enum { RULE_BUCKETS = 1 << 15, KNOWN_STACKS = 1 << 18, MOST_MAPPINGS = 1 << 13 };

struct mapping {
	uint64_t start, end, identity;
};

/* The kernel zeroes this in the child of any kind of fork, which then starts afresh. */
struct process_state {
	struct heap_ring *ring;
	uint64_t epoch; /* changes when a thread is renamed */
	uint64_t stack_seed; /* changes when code is unloaded */
	bool given_up;
	bool connect_lock, mappings_lock;
	uint32_t mapping_count;
	struct mapping mappings[MOST_MAPPINGS], old_mappings[MOST_MAPPINGS];
	char maps_text[2 * PATH_MAX];
	/* Caches. Each entry is one word, so threads share them without locks. */
	_Alignas(4096) uint64_t rules[RULE_BUCKETS][2];
	uint64_t known_stacks[KNOWN_STACKS];
};

extern struct process_state *process;

static inline void lock(bool *held)
{
	while (__atomic_test_and_set(held, __ATOMIC_ACQUIRE))
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 20000 }, NULL);
}

static inline void unlock(bool *held)
{
	__atomic_clear(held, __ATOMIC_RELEASE);
}

/* ---- channel.c ---- */

extern struct heap_header *header;

/* Finds sepctl's memory and sets `header` and `process`, or leaves the header NULL. */
void channel_open(void);
/* Whether this process is being recorded. Gets it a ring if it has none. */
bool channel_ready(void);
/* The first of `count` tickets in a row. Each must then be given to channel_put. */
uint64_t channel_tickets(unsigned count);
void channel_put(uint64_t ticket, enum heap_event_kind kind, struct heap_event event);
/* Waits for the ring's answer. False if sepctl has gone. */
bool channel_ask(enum heap_event_kind question, uintptr_t address);

/* ---- mappings.c ---- */

/* Whether there is code at the address. sepctl is told of its mapping first. */
bool mappings_cover(uintptr_t address);
/* Looks again; true if any code has gone. */
bool mappings_refresh(void);

/* ---- unwind.c ---- */

/* The stack of whoever called into this library, which sepctl has been told about. */
uint64_t stack_capture(void);
/* Call when addresses may have changed their meaning. */
void stack_forget_all(void);

/* ---- track.c ---- */

enum { WATCH_BUCKETS = 1 << 16 };

/* Zero where no recorded block is live. */
extern uint8_t watch_filter[WATCH_BUCKETS];

/* Neighbours share a bucket, so that the filter takes little of the program's cache. */
static inline size_t watch_bucket(const void *block)
{
	return (uintptr_t)block / 512 % WATCH_BUCKETS;
}

/* These two are all that most calls cost when sampling. A request counts one byte extra. */
static inline bool skips_allocation(size_t size)
{
	uint64_t countdown = self.countdown;

	if (unlikely(size >= countdown))
		return false;
	self.countdown = countdown + ~size;
	return true;
}

static inline bool skips_free(const void *block)
{
	if (unlikely(watch_filter[watch_bucket(block)]))
		return false;
	self.last_block = NULL;
	return true;
}

/* Call once the channel is open. */
void track_start(void);

/* For a request that was not skipped, once the allocator has answered it. */
void track_allocation(void *block, size_t size);

/* Call before the allocator has the block back. */
void track_free(void *block);

/* Holds a block's place while the allocator decides whether it is freed. Must not move. */
struct resize {
	void *block; /* NULL if there is nothing to record */
	enum heap_event_kind kind;
};

void track_resize_begin(struct resize *resize, void *block);
void track_resize_end(const struct resize *resize, bool freed);

/* ---- patch.c ---- */

struct hook {
	uintptr_t (*original)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
	struct heap_signature signature;
};

extern struct hook hooks[2 * HEAP_MOST_HOOKS];
void hook_entry(void);

/* Call once the channel is ready, while there is one thread. */
void patch_allocators(void);
/* Whether a function is in the same library as the malloc that this library's hides. */
bool is_beside_malloc(void *function);

/* ---- malloc.c ---- */

/* Does the library's set-up if that is still to do. */
void library_start(void);
/* The definition that this library's hides, or NULL. */
void *next_symbol(const char *name);
/* Fills a member of the file's `next`. */
#define FIND_NEXT(name) (next.name = next_symbol(#name))
/* Whether the executable defines the symbol, and so hides this library's. */
bool program_defines(const char *name);

/* malloc, memalign and free, without going through the dynamic linker. */
void *heap_allocate(size_t size);
void *heap_allocate_aligned(size_t alignment, size_t size);
void heap_free(void *block);

/* ---- new.c and exec.c: their parts of the set-up ---- */

void exec_start(void);
void operators_start(void);
