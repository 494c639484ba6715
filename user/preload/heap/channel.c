// SPDX-License-Identifier: MIT
/* The writing side of formats/heap_protocol.h. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <time.h>

#include "preload/heap/library.h"

struct heap_header *header;
struct process_state *process;

static const char *path;

static int open_shared(void)
{
	return KERNEL(open, path, O_RDWR | O_CLOEXEC);
}

/* A robust mutex holds its owner's id, which the kernel clears when the owner dies. */
bool channel_is_open(void)
{
	return header &&
	       __atomic_load_n(&header->collector.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
}

/* Unlike getpid, this gives the number that sepctl knows from inside a pid namespace too. */
static uint32_t own_pid(void)
{
	char text[16] = "";

	KERNEL(readlink, "/proc/self", text, sizeof(text) - 1);
	return text_number(&(const char *){ text }, 10);
}

static void ring_doorbell(void)
{
	__atomic_store_n(&header->doorbell, 1, __ATOMIC_SEQ_CST);
}

static struct heap_ring *take_ring(int fd, uint32_t number)
{
	struct flock alive = { .l_type = F_WRLCK, .l_start = number, .l_len = 1 };
	struct heap_ring *ring = NULL;

	if (!KERNEL(fcntl, fd, F_OFD_SETLK, &alive))
		ring = map_pages(0, sizeof(*ring), MAP_SHARED, fd, heap_ring_offset(number));
	if (!ring) {
		__atomic_store_n(&header->states[number], HEAP_RING_FREE, __ATOMIC_RELEASE);
		return NULL;
	}
	KERNEL(madvise, ring, sizeof(*ring), MADV_DONTFORK);
	ring->pid = own_pid();
	ring->parent_pid = KERNEL(getppid);
	KERNEL(prctl, PR_GET_NAME, ring->name);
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
	KERNEL(close, fd);
	return ring;
}

static void begin_process(void)
{
	struct heap_ring *ring = channel_is_open() && !is_sandboxed() ? claim_ring() : NULL;
	struct timespec now = { 0 };

	if (!ring) {
		process->given_up = true;
		__atomic_add_fetch(is_sandboxed() ? &header->sandboxed : &header->missed, 1,
				   __ATOMIC_RELAXED);
		return;
	}
	KERNEL(clock_gettime, CLOCK_MONOTONIC, &now);
	process->stack_seed = hash_step(now.tv_sec, now.tv_nsec << 32);
	self.tid = KERNEL(gettid);
	/* Other threads wait for the mappings, once they have seen the ring. */
	lock(&process->mappings_lock);
	__atomic_store_n(&process->ring, ring, __ATOMIC_RELEASE);
	channel_put_name(HEAP_THREAD, 0, ring->name);
	mappings_send_all();
	unlock(&process->mappings_lock);
	ring_doorbell(); /* sepctl opens the files before they can be deleted or replaced */
}

static __attribute__((noinline)) bool connect_process(void)
{
	lock(&process->connect_lock);
	if (!process->ring && !process->given_up)
		begin_process();
	unlock(&process->connect_lock);
	return !process->given_up;
}

bool channel_ready(void)
{
	if (unlikely(!header || process->given_up))
		return false;
	return likely(__atomic_load_n(&process->ring, __ATOMIC_ACQUIRE)) || connect_process();
}

void channel_open(const char *name)
{
	path = name;

	int fd = open_shared();

	if (fd < 0)
		return;

	struct heap_header *shared = map_pages(0, sizeof(*shared), MAP_SHARED, fd, 0);

	KERNEL(close, fd);
	if (!shared)
		return;
	process =
		map_pages(0, sizeof(*process), MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (!process || KERNEL(madvise, process, sizeof(*process), MADV_WIPEONFORK)) {
		__atomic_add_fetch(&shared->missed, 1, __ATOMIC_RELAXED);
		return;
	}
	header = shared;
}

uint64_t channel_tickets(unsigned count)
{
	return __atomic_fetch_add(&process->ring->head, count, __ATOMIC_RELAXED);
}

/* Calls sepctl, and waits for a while unless the word changes. Gives up if sepctl has gone. */
static void await_collector(void *word, uint32_t seen)
{
	if (!channel_is_open()) {
		process->given_up = true;
		return;
	}
	ring_doorbell();
	if (!is_sandboxed())
		KERNEL(futex, &header->doorbell, FUTEX_WAKE, 1);
	await_change(word, seen, 100000000);
}

/* Nothing is ever dropped: a program that outruns sepctl waits. False if sepctl has gone. */
static __attribute__((noinline)) bool wait_for_room(struct heap_ring *ring, uint64_t ticket)
{
	while (!process->given_up) {
		__atomic_store_n(&ring->writers_wait, 1, __ATOMIC_SEQ_CST);

		uint64_t tail = __atomic_load_n(&ring->tail, __ATOMIC_SEQ_CST);

		if (ticket - tail < HEAP_RING_EVENTS)
			return true;
		await_collector(&ring->tail, tail);
	}
	return false;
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
	slot->tid = event.tid ?: self.tid;
	__atomic_store_n(&slot->stamp, heap_stamp(ticket, kind), __ATOMIC_RELEASE);
	if (unlikely((ticket + 1) % (HEAP_RING_EVENTS / 4) == 0))
		ring_doorbell();
}

void channel_put_name(enum heap_event_kind kind, uint32_t tid, const char *name)
{
	struct heap_event event = { .tid = tid };

	for (size_t i = 0; i < sizeof(process->ring->name) - 1 && name[i]; i++)
		event.text[i] = name[i];
	channel_put(channel_tickets(1), kind, event);
}

bool channel_ask(enum heap_event_kind question, uintptr_t address)
{
	uint32_t *given = &process->ring->answer.given;

	*given = false;
	channel_put(channel_tickets(1), question,
		    (struct heap_event){ .block = { .address = address } });
	while (!process->given_up && !__atomic_load_n(given, __ATOMIC_ACQUIRE))
		await_collector(given, false);
	return !process->given_up;
}
