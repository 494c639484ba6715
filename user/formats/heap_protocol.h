/* SPDX-License-Identifier: MIT */
/*
 * The memory that the heap library shares with sepctl: a header, then one ring for each running
 * program. What a program has written there outlives its crash.
 *
 * A program claims a ring and locks the byte of the file that has the ring's number. The lock
 * belongs to its mapping of the ring, so it goes at exit, kill or exec, which is how sepctl knows.
 *
 * A writer takes a ticket from `head`, waits until the ticket is less than a lap ahead of `tail`,
 * fills that slot, and stores its stamp last. Tickets order all the threads' events: a free takes
 * its ticket before the block is given back, an allocation after the block is got. realloc moves
 * its block to a made-up address first, since only afterwards is it known to have been freed.
 *
 * A program that starts asks which of its own functions allocate, and waits for the answer. To
 * spare it system calls, a writer only sets the doorbell, which sepctl polls, unless it has to
 * wait.
 */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>

#define HEAP_VARIABLE "SEP_HEAP" /* the file's name; it follows an extra LD_PRELOAD */
#define HEAP_LIBRARY_LABEL "sep-heap.so"

/* A sanitizer with an allocator has both. UBSan has the first alone. */
#define SANITIZER_HOOKS "__sanitizer_install_malloc_and_free_hooks"
#define SANITIZER_SIZE "__sanitizer_get_allocated_size"

enum { HEAP_RINGS = 4096, HEAP_RING_EVENTS = 1 << 17, HEAP_TEXT_BYTES = 24 };

enum heap_event_kind {
	HEAP_MOVE, /* the block is now known by the address in `size` */
	HEAP_ALLOCATE,
	HEAP_FREE,
	HEAP_FREE_TEMPORARY, /* the thread's previous call allocated this block */
	HEAP_FRAME, /* defines a stack, before its first use and perhaps again */
	HEAP_THREAD, /* `text` is the thread's name, or empty for a new thread */
	HEAP_TEXT, /* the next part of a line of /proc/self/maps */
	HEAP_MAPPING, /* the last part of it */
	HEAP_ASK_PROGRAM, /* what is to be patched in the executable, which holds `address`? */
	HEAP_ASK_LIBRARY, /* and in the library that has malloc? */
	HEAP_ASK_MAPPING, /* what is mapped at `address`? */
	HEAP_NAMESPACE, /* dlmopen was called */
	HEAP_NOT_PATCHED, /* `address` is the errno */
	HEAP_LAUNCH, /* `text` is the name of a program that is about to be started */
	HEAP_NO_LAUNCH, /* that failed */
	HEAP_LAUNCHED, /* the ring is a new program's, not a fork's */
};

/* The callers of an outermost frame. Any other stack is known by a hash. */
enum { HEAP_STACK_WHOLE, HEAP_STACK_CUT };

/* In a frame's address: a signal arrived there, so it is not a return address. */
#define HEAP_INTERRUPTED (UINT64_C(1) << 63)

struct heap_event {
	union {
		struct {
			uint64_t address, size, stack;
		} block;
		struct {
			uint64_t address, callers, stack;
		} frame;
		char text[HEAP_TEXT_BYTES];
	};
	uint32_t tid;
	uint32_t stamp;
};

enum { HEAP_KIND_BITS = 4 };

static inline uint32_t heap_stamp(uint64_t ticket, enum heap_event_kind kind)
{
	return (uint32_t)(ticket / HEAP_RING_EVENTS + 1) << HEAP_KIND_BITS | kind;
}

enum { DETOUR_JUMP_BYTES = 5, DETOUR_CODE_BYTES = 64, HEAP_MOST_HOOKS = 128 };

/* What a function does before the first instruction that a jump at its start leaves whole. */
struct detour {
	uint8_t code[DETOUR_CODE_BYTES]; /* as it would be at the function's own address */
	uint64_t distances; /* a bit for each offset with 32 bits that change when the code moves */
	uint8_t size;
	uint8_t replaced[DETOUR_JUMP_BYTES];
};

/* Which argument, from 1, is which. A function with no size is a free. */
struct heap_signature {
	uint8_t block; /* to be freed or resized */
	uint8_t count, size;
	uint8_t result; /* where the new block is stored, if 0 is returned */
};

struct heap_hook {
	uint64_t function;
	struct heap_signature signature;
	struct detour detour;
};

struct heap_range {
	uint64_t start, end;
};

struct heap_answer {
	uint32_t given; /* a futex */
	struct heap_range mapping; /* empty if there is none */
	uint64_t sanitizer_hooks; /* that function, if the executable does not export it */
	uint32_t is_code;
	uint32_t count;
	struct heap_hook hooks[HEAP_MOST_HOOKS];
};

struct heap_ring {
	_Alignas(128) uint64_t head;
	_Alignas(128) uint64_t tail; /* its low half is a futex */
	uint32_t writers_wait;
	uint32_t pid, parent_pid;
	char name[16];
	struct heap_answer answer;
	_Alignas(4096) struct heap_event events[HEAP_RING_EVENTS];
};

enum heap_ring_state { HEAP_RING_FREE, HEAP_RING_CLAIMED, HEAP_RING_READY };

struct heap_header {
	_Alignas(4096) uint64_t sample_bytes; /* the mean distance between samples; 0 for all */
	pthread_mutex_t collector; /* robust, and held by sepctl for as long as it reads */
	uint32_t doorbell; /* a futex: there is something to read */
	uint32_t missed; /* processes that could not get a ring */
	uint32_t sandboxed; /* children that did not try, under their parent's seccomp filter */
	uint8_t states[HEAP_RINGS];
};

static inline uint64_t heap_ring_offset(uint32_t ring)
{
	return sizeof(struct heap_header) + ring * sizeof(struct heap_ring);
}
