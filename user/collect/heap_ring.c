#include "collect/heap_ring.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "collect/procfs.h"

enum { LOOK_AHEAD = 12, EVENTS_A_RELEASE = HEAP_RING_EVENTS / 8 };

bool heap_reader_open(struct heap_reader *reader, int fd, uint32_t number, struct ledgers *ledgers)
{
	struct heap_ring *ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				      heap_ring_offset(number));

	if (ring == MAP_FAILED)
		return false;

	g_autofree char *name = g_strndup(ring->name, sizeof(ring->name));

	*reader = (struct heap_reader){
		ring, ledger_open(ledgers, ring->pid, ring->parent_pid, name, clock_now()), number,
		ring->pid, .line = g_string_new(NULL)
	};
	return true;
}

static void take_text(struct heap_reader *reader, const struct heap_event *event, bool last)
{
	struct record record = { clock_now(), RECORD_MAP, .pid = reader->pid, .tid = reader->pid };

	if (reader->line->len < 2 * PATH_MAX)
		g_string_append_len(reader->line, event->text, sizeof(event->text));
	if (!last)
		return;
	if (procfs_parse_mapping(reader->line->str, &record, false))
		ledger_map(reader->ledger, &record);
	g_string_truncate(reader->line, 0);
}

static void release_room(struct heap_reader *reader)
{
	__atomic_store_n(&reader->ring->tail, reader->tail, __ATOMIC_SEQ_CST);
	if (__atomic_exchange_n(&reader->ring->writers_wait, 0, __ATOMIC_SEQ_CST))
		heap_wake(&reader->ring->tail);
}

/* A slot that is not filled yet is waited for, unless its writer has died. */
static void read_events(struct heap_reader *reader, bool alive)
{
	const struct heap_event *events = reader->ring->events;
	uint64_t waiting = __atomic_load_n(&reader->ring->head, __ATOMIC_ACQUIRE) - reader->tail;

	for (uint64_t left = MIN(waiting, HEAP_RING_EVENTS); left; left--) {
		const struct heap_event *slot = &events[reader->tail % HEAP_RING_EVENTS];
		uint32_t kind = __atomic_load_n(&slot->stamp, __ATOMIC_ACQUIRE) ^
				heap_stamp(reader->tail, HEAP_NOTHING);
		struct heap_event event = *slot;

		if (kind >> HEAP_KIND_BITS && alive)
			break;
		if (left > LOOK_AHEAD)
			ledger_expect(reader->ledger,
				      events[(reader->tail + LOOK_AHEAD) % HEAP_RING_EVENTS]
					      .block.address);
		if (kind == HEAP_TEXT || kind == HEAP_MAPPING)
			take_text(reader, &event, kind == HEAP_MAPPING);
		else if (kind != HEAP_ALLOCATE || !reader->paused)
			ledger_apply(reader->ledger, kind, &event);
		if (++reader->tail % EVENTS_A_RELEASE == 0)
			release_room(reader);
	}
	release_room(reader);
}

bool heap_reader_drain(struct heap_reader *reader, int fd)
{
	struct flock held = { .l_type = F_WRLCK, .l_start = reader->number, .l_len = 1 };
	bool alive = fcntl(fd, F_OFD_GETLK, &held) || held.l_type != F_UNLCK;
	uint64_t now = clock_now();

	read_events(reader, alive);
	ledger_advance(reader->ledger, now);
	return alive;
}

void heap_reader_close(struct heap_reader *reader)
{
	ledger_close(reader->ledger);
	munmap(reader->ring, sizeof(*reader->ring));
	g_string_free(reader->line, TRUE);
}
