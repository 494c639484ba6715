// SPDX-License-Identifier: MIT
/* Decides which allocations and frees are recorded, and records them. */
#include <string.h>

#include "preload/heap/library.h"

__thread struct thread_state self;
static bool exact;

/*
 * The sampled blocks that are live. A bucket's byte in the filter has a bit for each place in use.
 * A bucket that overflows stays marked, and all its frees are sent for sepctl to sort out.
 */
enum { WATCH_PLACES = 7, WATCH_OVERFLOWED = 1 << WATCH_PLACES };
uint8_t watch_filter[WATCH_BUCKETS];
static uintptr_t watched[WATCH_PLACES][WATCH_BUCKETS];

void track_start(void)
{
	exact = header && !header->sample_bytes;
	if (exact)
		memset(watch_filter, WATCH_OVERFLOWED, sizeof(watch_filter));
}

static void watch(void *block)
{
	size_t bucket = watch_bucket(block);
	unsigned place = 0;

	while (place < WATCH_PLACES &&
	       !__sync_bool_compare_and_swap(&watched[place][bucket], 0, disguise(block)))
		place++;
	__atomic_or_fetch(&watch_filter[bucket], 1 << place, __ATOMIC_RELEASE);
}

/* Whether the block may have been sampled. */
static bool unwatch(void *block)
{
	size_t bucket = watch_bucket(block);
	uint8_t used = __atomic_load_n(&watch_filter[bucket], __ATOMIC_ACQUIRE);

	for (unsigned place = 0; place < WATCH_PLACES; place++) {
		if (used & 1 << place && watched[place][bucket] == disguise(block)) {
			__atomic_and_fetch(&watch_filter[bucket], ~(1 << place), __ATOMIC_RELAXED);
			__atomic_store_n(&watched[place][bucket], 0, __ATOMIC_RELEASE);
			return true;
		}
	}
	return used & WATCH_OVERFLOWED;
}

/* Exponential, so that every byte is as likely to be sampled as any other, whatever came before. */
static uint64_t draw_distance(void)
{
	self.random += 0xd6e8feb86659fd93;

	uint64_t bits = hash_step(hash_step(self.random, 0), 0);
	long double uniform = ((bits >> 11) + 1) * 0x1p-53L, distance;

	/* y * log2(x): the program may not have libm. */
	__asm__("fyl2x"
		: "=t"(distance)
		: "0"(uniform), "u"(-0.693147180559945309L * header->sample_bytes)
		: "st(1)");
	return (int64_t)distance;
}

static bool is_sampled(size_t size)
{
	if (!self.random) {
		static uint64_t seeds;

		self.random = hash_step(process->stack_seed,
					__atomic_add_fetch(&seeds, 1, __ATOMIC_RELAXED)) |
			      1;
		self.countdown = draw_distance();
		if (skips_allocation(size))
			return false;
	}
	self.countdown = draw_distance();
	return true;
}

/* The id of a thread's CPU clock is its own, inverted and shifted. */
uint32_t track_thread_id(pthread_t thread)
{
	static int (*get_clock)(pthread_t thread, clockid_t * clock);
	clockid_t clock;

	/* Before glibc 2.34 it is in libpthread, which may be loaded late. */
	if (!get_clock)
		get_clock = libc_symbol("pthread_getcpuclockid")
				    ?: next_symbol("pthread_getcpuclockid");
	return get_clock && !get_clock(thread, &clock) ? ~(clock >> 3) : 0;
}

static __attribute__((noinline)) void introduce_thread(void)
{
	self.tid = track_thread_id((pthread_t)__builtin_thread_pointer()) ?: process->ring->pid;
	channel_put_name(HEAP_THREAD, 0, "");
}

void track_allocation(void *block, size_t size)
{
	if (unlikely(self.hooked)) {
		self.inner.block = block;
		self.inner.size = size;
		return;
	}
	if (unlikely(!channel_ready())) {
		self.countdown = UINT64_MAX;
		return;
	}
	if ((!exact && !is_sampled(size)) || !block)
		return;
	if (unlikely(!self.tid))
		introduce_thread();

	uint64_t stack = stack_capture();

	if (!exact)
		watch(block);
	self.last_block = disguise(block);
	self.countdown_then = self.countdown;
	channel_put(
		channel_tickets(1), HEAP_ALLOCATE,
		(struct heap_event){
			.block = { .address = (uintptr_t)block, .size = size, .stack = stack } });
}

static inline void put_block(enum heap_event_kind kind, uintptr_t address, uintptr_t other)
{
	channel_put(channel_tickets(1), kind,
		    (struct heap_event){ .block = { .address = address, .size = other } });
}

/* Whether a free is to be recorded, and as what. */
static inline bool classify_free(void *block, enum heap_event_kind *kind)
{
	bool temporary =
		disguise(block) == self.last_block && self.countdown == self.countdown_then;

	if (!block)
		return false;
	self.last_block = 0;
	*kind = temporary ? HEAP_FREE_TEMPORARY : HEAP_FREE;
	return (exact || unwatch(block)) && channel_ready();
}

void track_free(void *block)
{
	enum heap_event_kind kind;

	if (classify_free(block, &kind))
		put_block(kind, (uintptr_t)block, 0);
}

/* An address that is no block's, and no other call's. */
static uintptr_t aside(const struct resize *resize)
{
	return (uintptr_t)resize | UINT64_C(1) << 63;
}

void track_resize_begin(struct resize *resize, void *block)
{
	resize->block = classify_free(block, &resize->kind) ? block : NULL;
	if (resize->block)
		put_block(HEAP_MOVE, (uintptr_t)block, aside(resize));
}

void track_resize_end(const struct resize *resize, bool freed)
{
	if (!resize->block)
		return;
	if (freed) {
		put_block(resize->kind, aside(resize), 0);
		return;
	}
	if (!exact)
		watch(resize->block);
	put_block(HEAP_MOVE, aside(resize), (uintptr_t)resize->block);
}
