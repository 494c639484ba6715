#include "collect/heap/ring.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/heap/hooks.h"
#include "collect/procfs.h"
#include "system/file.h"

enum { LOOK_AHEAD = 12, EVENTS_A_RELEASE = HEAP_RING_EVENTS / 8 };

void heap_wake(void *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

bool heap_reader_open(struct heap_reader *reader, struct heap_readers *all, uint32_t number)
{
	struct heap_ring *ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED,
				      all->memory, heap_ring_offset(number));

	if (ring == MAP_FAILED)
		return false;

	g_autofree char *name = g_strndup(ring->name, sizeof(ring->name));
	g_autofree char *maps = g_strdup_printf("/proc/%u/maps", ring->pid);

	*reader = (struct heap_reader){
		.all = all,
		.ring = ring,
		.ledger = ledger_open(all->ledgers, ring->pid, ring->parent_pid, name, clock_now()),
		.number = number,
		.pid = ring->pid,
		.maps = open(maps, O_RDONLY | O_CLOEXEC),
		.line = g_string_new(NULL),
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

static void note_unseen(struct heap_reader *reader, const char *obstacle)
{
	g_autofree char *name = g_strndup(reader->ring->name, sizeof(reader->ring->name));
	g_autofree char *line = g_strdelimit(g_strdup(obstacle), "\n", ' ');

	note_add(reader->all->collection->recording, "source", "Allocations are missing: %s %s.",
		 name, line);
}

static void note_failure(struct heap_reader *reader, int cause)
{
	g_autofree char *obstacle = g_strdup_printf(
		"has an allocator of its own, and could not patch it (%s). Run it outside any debugger "
		"or sandbox, or link the allocator as a shared library",
		g_strerror(cause));

	note_unseen(reader, obstacle);
}

/* Fills in the answer for the file that has code at `address`. Returns the number of hooks. */
static uint32_t choose_hooks(struct heap_reader *reader, uint64_t address, bool is_program)
{
	struct recording *recording = reader->all->collection->recording;
	struct location location = ledger_locate(reader->ledger, address);
	int fd = location.module
			 ? reducer_module_file(reader->all->collection->reducer, location.module)
			 : -1;
	const char *path =
		recording_text(recording, recording->modules.items[location.module].path);
	g_autoptr(elf_file_t) file = fd >= 0 ? elf_file_from_fd(fd, path, NULL) : NULL;
	uint64_t in_file;

	if (!file || !elf_file_address_of(file, location.offset, &in_file)) {
		note_add(
			recording, "heap",
			"%s could not be read. If it has an allocator of its own, calls to that are "
			"missing.",
			*path ? path : "A program");
		return 0;
	}

	g_auto(hook_plan_t) plan = hook_plan_make(file, is_program);

	if (plan.obstacle)
		note_unseen(reader, plan.obstacle);
	if (is_program && elf_file_section(file, ".go.buildinfo", &(GElf_Shdr){ 0 }))
		note_unseen(reader,
			    "is a Go program, whose own heap and whose children cannot be seen");
	if (plan.hooks.count && is_program)
		note_add(
			recording, "heap",
			"%s has allocation functions of its own, which were patched. Any call of them "
			"that the compiler inlined counts only if it reaches malloc.",
			file->path);
	if (plan.sanitizer_hooks)
		reader->ring->answer.sanitizer_hooks = plan.sanitizer_hooks + address - in_file;
	for (uint32_t i = 0; i < plan.hooks.count; i++) {
		plan.hooks.items[i].function += address - in_file;
		reader->ring->answer.hooks[i] = plan.hooks.items[i];
	}
	return plan.hooks.count;
}

/* Fills in the answer with the mapping that holds `address`, and notes it if it is code. */
static void find_mapping(struct heap_reader *reader, uint64_t address)
{
	struct heap_answer *answer = &reader->ring->answer;
	struct record record = { clock_now(), RECORD_MAP, .pid = reader->pid, .tid = reader->pid };
	FILE *maps = lseek(reader->maps, 0, SEEK_SET)
			     ? NULL
			     : fdopen(fcntl(reader->maps, F_DUPFD_CLOEXEC, 0), "r");
	g_autofree char *line = NULL;
	size_t room = 0;

	answer->mapping = (struct heap_range){ 0 };
	answer->is_code = false;
	if (!maps) {
		note_add(
			reader->all->collection->recording, "heap",
			"Code that a process loaded after its start has no names, since it forbids "
			"reading its mappings. Run sepctl with sudo.");
		return;
	}
	while (getline(&line, &room, maps) > 0 &&
	       procfs_parse_mapping(g_strdelimit(line, "\n", '\0'), &record, true) &&
	       record.map.start <= address) {
		if (address - record.map.start >= record.map.size)
			continue;
		answer->mapping = (struct heap_range){ .start = record.map.start,
						       .end = record.map.start + record.map.size };
		answer->is_code = record.map.executable;
		if (record.map.executable)
			ledger_map(reader->ledger, &record);
		break;
	}
	fclose(maps);
}

static void answer(struct heap_reader *reader, enum heap_event_kind question, uint64_t address)
{
	struct heap_answer *answer = &reader->ring->answer;

	answer->sanitizer_hooks = 0;
	if (question == HEAP_ASK_MAPPING)
		find_mapping(reader, address);
	else
		answer->count = choose_hooks(reader, address, question == HEAP_ASK_PROGRAM);
	__atomic_store_n(&answer->given, true, __ATOMIC_RELEASE);
	heap_wake(&answer->given);
}

/* A new thread has its creator's name, which it cannot ask for. */
static void name_thread(struct heap_reader *reader, struct heap_event event)
{
	g_autofree char *name =
		*event.text ? NULL : file_text("/proc/%u/task/%u/comm", reader->pid, event.tid);

	if (name)
		g_strlcpy(event.text, name, sizeof(event.text));
	ledger_apply(reader->ledger, HEAP_THREAD, &event);
}

static void take_event(struct heap_reader *reader, uint32_t kind, const struct heap_event *event)
{
	switch (kind) {
	case HEAP_TEXT:
	case HEAP_MAPPING:
		take_text(reader, event, kind == HEAP_MAPPING);
		break;
	case HEAP_ASK_PROGRAM:
	case HEAP_ASK_LIBRARY:
	case HEAP_ASK_MAPPING:
		answer(reader, kind, event->block.address);
		break;
	case HEAP_THREAD:
		name_thread(reader, *event);
		break;
	case HEAP_NAMESPACE:
		note_unseen(
			reader,
			"called dlmopen, and the libraries that it loads so have a libc and a heap of their own");
		break;
	case HEAP_NOT_PATCHED:
		note_failure(reader, event->block.address);
		break;
	case HEAP_LAUNCH:
	case HEAP_NO_LAUNCH:
		reader->has_launched = true;
		heap_launches_count(&reader->all->launches, event->text,
				    kind == HEAP_LAUNCH ? 1 : -1);
		break;
	case HEAP_LAUNCHED:
		heap_launches_count(&reader->all->launches, reader->ring->name, -1);
		break;
	default:
		if (kind != HEAP_ALLOCATE || !reader->paused)
			ledger_apply(reader->ledger, kind, event);
	}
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
				heap_stamp(reader->tail, 0);
		struct heap_event event = *slot;

		if (kind >> HEAP_KIND_BITS && alive)
			break;
		if (left > LOOK_AHEAD)
			ledger_expect(reader->ledger,
				      events[(reader->tail + LOOK_AHEAD) % HEAP_RING_EVENTS]
					      .block.address);
		take_event(reader, kind, &event);
		if (++reader->tail % EVENTS_A_RELEASE == 0)
			release_room(reader);
	}
	release_room(reader);
}

/* A process that has ended has no executable. */
static void note_unannounced_exec(struct heap_reader *reader)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", reader->pid);
	g_autofree char *successor = reader->has_launched ? NULL : g_file_read_link(link, NULL);

	if (successor)
		note_unseen(reader, "became another program without going through libc");
}

bool heap_reader_drain(struct heap_reader *reader)
{
	struct flock held = { .l_type = F_WRLCK, .l_start = reader->number, .l_len = 1 };
	bool alive = fcntl(reader->all->memory, F_OFD_GETLK, &held) || held.l_type != F_UNLCK;
	uint64_t now = clock_now();

	read_events(reader, alive);
	ledger_advance(reader->ledger, now);
	if (!alive)
		note_unannounced_exec(reader);
	return alive;
}

void heap_reader_close(struct heap_reader *reader)
{
	ledger_close(reader->ledger);
	munmap(reader->ring, sizeof(*reader->ring));
	file_close(&reader->maps);
	g_string_free(reader->line, TRUE);
}
