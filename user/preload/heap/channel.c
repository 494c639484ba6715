// SPDX-License-Identifier: MIT
/* The writing side of protocol.h. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <time.h>

#include "preload/heap/library.h"

struct heap_header *header;
struct process_state *process;

static char path[64]; /* a copy, since programs overwrite their environment */

static int open_shared(void)
{
	return syscall(SYS_open, path, O_RDWR | O_CLOEXEC);
}

static void *map_shared(int fd, size_t size, uint64_t offset)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	return memory == MAP_FAILED ? NULL : memory;
}

static bool collector_is_gone(void)
{
	if (!header->closed && pthread_mutex_trylock(&header->collector) != EBUSY)
		header->closed = true;
	return header->closed;
}

/* Unlike getpid, this gives the number that sepctl knows from inside a pid namespace too. */
static uint32_t own_pid(void)
{
	char text[16] = "";

	syscall(SYS_readlink, "/proc/self", text, sizeof(text) - 1);
	return strtoul(text, NULL, 10);
}

static struct heap_ring *take_ring(int fd, uint32_t number)
{
	struct flock alive = { .l_type = F_WRLCK, .l_start = number, .l_len = 1 };
	struct heap_ring *ring = NULL;

	if (!syscall(SYS_fcntl, fd, F_OFD_SETLK, &alive))
		ring = map_shared(fd, sizeof(*ring), heap_ring_offset(number));
	if (!ring) {
		__atomic_store_n(&header->states[number], HEAP_RING_FREE, __ATOMIC_RELEASE);
		return NULL;
	}
	madvise(ring, sizeof(*ring), MADV_DONTFORK);
	ring->pid = own_pid();
	ring->parent_pid = getppid();
	syscall(SYS_prctl, PR_GET_NAME, ring->name);
	__atomic_store_n(&header->states[number], HEAP_RING_READY, __ATOMIC_RELEASE);
	return ring;
}

static struct heap_ring *claim_ring(void)
{
	struct heap_ring *ring = NULL;
	int fd = open_shared();

	if (fd < 0)
		return NULL;
	for (uint32_t number = 0; number < HEAP_RINGS; number++) {
		if (__sync_bool_compare_and_swap(&header->states[number], HEAP_RING_FREE,
						 HEAP_RING_CLAIMED)) {
			ring = take_ring(fd, number);
			break;
		}
	}
	syscall(SYS_close, fd);
	return ring;
}

static __attribute__((noinline)) bool connect_process(void)
{
	KEEP_ERRNO;

	lock(&process->connect_lock);
	if (!process->ring && !process->given_up) {
		struct heap_ring *ring = collector_is_gone() ? NULL : claim_ring();
		struct timespec now;

		clock_gettime(CLOCK_MONOTONIC, &now);
		process->epoch = process->stack_seed = hash_step(now.tv_sec, now.tv_nsec << 32);
		process->given_up = !ring;
		if (!ring)
			__atomic_add_fetch(&header->missed, 1, __ATOMIC_RELAXED);
		__atomic_store_n(&process->ring, ring, __ATOMIC_RELEASE);
	}
	unlock(&process->connect_lock);
	return !process->given_up;
}

bool channel_ready(void)
{
	if (unlikely(!header || process->given_up))
		return false;
	return likely(__atomic_load_n(&process->ring, __ATOMIC_ACQUIRE)) || connect_process();
}

void channel_open(void)
{
	const char *name = getenv(HEAP_VARIABLE);

	if (!name || strlen(name) >= sizeof(path))
		return;
	memcpy(path, name, strlen(name) + 1);

	int fd = open_shared();

	if (fd < 0)
		return;

	struct heap_header *shared = map_shared(fd, sizeof(*shared), 0);

	syscall(SYS_close, fd);
	if (!shared)
		return;
	process = map_pages(sizeof(*process));
	if (!process || madvise(process, sizeof(*process), MADV_WIPEONFORK)) {
		__atomic_add_fetch(&shared->missed, 1, __ATOMIC_RELAXED);
		return;
	}
	header = shared;
}

uint64_t channel_tickets(unsigned count)
{
	uint64_t *head = &process->ring->head;

	if (__libc_single_threaded)
		return (*head += count) - count;
	return __atomic_fetch_add(head, count, __ATOMIC_RELAXED);
}

/* Calls sepctl, and sleeps for a while unless the word changes. Gives up if sepctl has gone. */
static void await_collector(void *word, uint32_t seen)
{
	if (collector_is_gone()) {
		process->given_up = true;
		return;
	}
	heap_ring_doorbell(header);
	syscall(SYS_futex, word, FUTEX_WAIT, seen, &(struct timespec){ .tv_nsec = 100000000 });
}

/* Nothing is ever dropped: a program that outruns sepctl waits. False if sepctl has gone. */
static __attribute__((noinline)) bool wait_for_room(struct heap_ring *ring, uint64_t ticket)
{
	KEEP_ERRNO;

	while (!process->given_up) {
		__atomic_store_n(&ring->writers_wait, 1, __ATOMIC_SEQ_CST);

		uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_SEQ_CST);

		if (ticket - tail < HEAP_RING_EVENTS)
			return true;
		await_collector(&ring->tail, tail);
	}
	return false;
}

static __attribute__((noinline)) void call_collector(void)
{
	KEEP_ERRNO;

	heap_ring_doorbell(header);
}

inline __attribute__((always_inline)) void channel_put(uint64_t ticket, enum heap_event_kind kind,
						       struct heap_event event)
{
	struct heap_ring *ring = process->ring;
	struct heap_event *slot = &ring->events[ticket % HEAP_RING_EVENTS];

	if (unlikely(ticket - __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) >= HEAP_RING_EVENTS) &&
	    !wait_for_room(ring, ticket))
		return;
	slot->block = event.block;
	slot->tid = self.tid;
	__atomic_store_n(&slot->stamp, heap_stamp(ticket, kind), __ATOMIC_RELEASE);
	if (unlikely((ticket + 1) % (HEAP_RING_EVENTS / 4) == 0))
		call_collector();
}

bool channel_ask(enum heap_event_kind question, uintptr_t address)
{
	uint32_t *given = &process->ring->answer.given;

	*given = false;
	channel_put(channel_tickets(1), question, (struct heap_event){ .block = { address } });
	while (!process->given_up && !__atomic_load_n(given, __ATOMIC_ACQUIRE))
		await_collector(given, false);
	return !process->given_up;
}
