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
 * its ticket before the block is given back, an allocation after the block is got.
 */
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HEAP_VARIABLE "SEP_HEAP" /* the file's name */

enum { HEAP_RINGS = 4096, HEAP_RING_EVENTS = 1 << 17, HEAP_TEXT_BYTES = 24 };

enum heap_event_kind {
	HEAP_NOTHING, /* a ticket that was not needed after all */
	HEAP_ALLOCATE,
	HEAP_FREE,
	HEAP_FREE_TEMPORARY, /* the thread's previous call allocated this block */
	HEAP_FRAME, /* defines a stack, before its first use and perhaps again */
	HEAP_THREAD, /* `text` is the thread's name */
	HEAP_TEXT, /* the next part of a line of /proc/self/maps */
	HEAP_MAPPING, /* the last part of it */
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

struct heap_ring {
	_Alignas(128) uint64_t head;
	_Alignas(128) uint64_t tail; /* its low half is a futex */
	uint32_t writers_wait;
	uint32_t pid, parent_pid;
	uint32_t own_allocator; /* the executable defines malloc, so its calls are not seen */
	char name[16];
	_Alignas(4096) struct heap_event events[HEAP_RING_EVENTS];
};

enum heap_ring_state { HEAP_RING_FREE, HEAP_RING_CLAIMED, HEAP_RING_READY };

struct heap_header {
	_Alignas(4096) uint64_t sample_bytes; /* the mean distance between samples; 0 for all */
	pthread_mutex_t collector; /* robust, and held by sepctl for as long as it reads */
	uint32_t closed;
	uint32_t doorbell; /* a futex: there is something to read */
	uint32_t missed; /* processes that could not get a ring */
	uint8_t states[HEAP_RINGS];
};

static inline uint64_t heap_ring_offset(uint32_t ring)
{
	return sizeof(struct heap_header) + ring * sizeof(struct heap_ring);
}

static inline void heap_wake(void *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

static inline void heap_ring_doorbell(struct heap_header *header)
{
	if (!__atomic_exchange_n(&header->doorbell, 1, __ATOMIC_SEQ_CST))
		heap_wake(&header->doorbell);
}
