/* The reading side of formats/heap_protocol.h. It answers questions; ledgers take the rest. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/heap/hooks.h"
#include "collect/heap/ledger.h"
#include "collect/heap/preload.h"
#include "collect/procfs.h"
#include "store/writer.h"
#include "system/file.h"

enum { LOOK_AHEAD = 12, EVENTS_A_RELEASE = HEAP_RING_EVENTS / 8 };

/* Reads one program's ring. */
struct reader {
	struct heap *heap;
	struct heap_ring *ring;
	struct ledger *ledger;
	uint32_t number, pid;
	uint64_t tail; /* the program could change the shared copy */
	int maps; /* opened early: a program may later forbid that */
	bool has_launched;
	GString *line; /* of a mapping, while its parts arrive */
};

/* How many programs of a name were started, and have not loaded the library. */
struct awaited {
	char name[16];
	int64_t count;
};

struct heap {
	struct source source;
	struct collection *collection;
	int memory;
	struct heap_header *header;
	struct ledgers *ledgers;
	ARRAY(struct reader) readers;
	TABLE(struct awaited) awaited;
	bool being_read[HEAP_RINGS];
	bool enabled, any_program;
	/* The library keeps no descriptor, so a thread turns its futex into one. */
	GThread *doorbell_thread;
	int bell;
	bool closing;
};

static void wake(void *futex)
{
	syscall(SYS_futex, futex, FUTEX_WAKE, INT_MAX);
}

/* `change` is 1 for a launch, and -1 for its failure or for a program's arrival, in any order. */
static void count_launch(struct heap *heap, const char name[16], int change)
{
	struct awaited key = { 0 };

	memccpy(key.name, name, '\0', sizeof(key.name) - 1);

	uint32_t row = table_intern_key(&heap->awaited, &key, sizeof(key.name));

	heap->awaited.items[row].count += change;
}

static void take_text(struct reader *reader, const struct heap_event *event, bool last)
{
	struct record record = {
		.time = clock_now(), .type = RECORD_MAP, .pid = reader->pid, .tid = reader->pid
	};

	if (reader->line->len < 2 * PATH_MAX)
		g_string_append_len(reader->line, event->text, sizeof(event->text));
	if (!last)
		return;
	if (procfs_parse_mapping(reader->line->str, &record, false))
		ledger_map(reader->ledger, &record);
	g_string_truncate(reader->line, 0);
}

/* The cause follows the program's name. */
#define note_unseen(reader, cause, ...)                           \
	note_add((reader)->heap->collection->recording, "source", \
		 "Allocations are missing: %.16s " cause ".", (reader)->ring->name, ##__VA_ARGS__)

/* Fills in the answer for the file that has code at `address`. Returns the number of hooks. */
static uint32_t choose_hooks(struct reader *reader, uint64_t address, bool is_program)
{
	struct recording *recording = reader->heap->collection->recording;
	struct location location = ledger_locate(reader->ledger, address);
	int fd = location.module
			 ? reducer_module_file(reader->heap->collection->reducer, location.module)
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
		note_unseen(reader, "%s", g_strdelimit(plan.obstacle, "\n", ' '));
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
static void find_mapping(struct reader *reader, uint64_t address)
{
	struct heap_answer *answer = &reader->ring->answer;
	struct record record = {
		.time = clock_now(), .type = RECORD_MAP, .pid = reader->pid, .tid = reader->pid
	};
	FILE *maps = lseek(reader->maps, 0, SEEK_SET)
			     ? NULL
			     : fdopen(fcntl(reader->maps, F_DUPFD_CLOEXEC, 0), "r");
	g_autofree char *line = NULL;
	size_t room = 0;

	answer->mapping = (struct heap_range){ 0 };
	answer->is_code = false;
	if (!maps) {
		note_add(
			reader->heap->collection->recording, "heap",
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

static void answer(struct reader *reader, enum heap_event_kind question, uint64_t address)
{
	struct heap_answer *answer = &reader->ring->answer;

	answer->sanitizer_hooks = 0;
	if (question == HEAP_ASK_MAPPING)
		find_mapping(reader, address);
	else
		answer->count = choose_hooks(reader, address, question == HEAP_ASK_PROGRAM);
	__atomic_store_n(&answer->given, true, __ATOMIC_RELEASE);
	wake(&answer->given);
}

/* A new thread has its creator's name, which it cannot ask for. */
static void name_thread(struct reader *reader, struct heap_event event)
{
	g_autofree char *name =
		*event.text ? NULL : file_text("/proc/%u/task/%u/comm", reader->pid, event.tid);

	if (name)
		g_strlcpy(event.text, name, sizeof(event.text));
	ledger_apply(reader->ledger, HEAP_THREAD, &event);
}

static void take_event(struct reader *reader, uint32_t kind, const struct heap_event *event)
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
		note_unseen(
			reader,
			"has an allocator of its own, and could not patch it (%s). Run it outside any debugger "
			"or sandbox, or link the allocator as a shared library",
			g_strerror(event->block.address));
		break;
	case HEAP_LAUNCH:
	case HEAP_NO_LAUNCH:
		reader->has_launched = true;
		count_launch(reader->heap, event->text, kind == HEAP_LAUNCH ? 1 : -1);
		break;
	case HEAP_LAUNCHED:
		count_launch(reader->heap, reader->ring->name, -1);
		break;
	default:
		if (kind != HEAP_ALLOCATE || reader->heap->enabled)
			ledger_apply(reader->ledger, kind, event);
	}
}

static void release_room(struct reader *reader)
{
	__atomic_store_n(&reader->ring->tail, reader->tail, __ATOMIC_SEQ_CST);
	if (__atomic_exchange_n(&reader->ring->writers_wait, 0, __ATOMIC_SEQ_CST))
		wake(&reader->ring->tail);
}

/* A slot that is not filled yet is waited for, unless its writer has died. */
static void read_events(struct reader *reader, bool alive)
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
		/* Without this, a Python program with a large heap costs about 15% more. */
		if (left > LOOK_AHEAD)
			ledger_prefetch(reader->ledger,
					events[(reader->tail + LOOK_AHEAD) % HEAP_RING_EVENTS]
						.block.address);
		take_event(reader, kind, &event);
		if (++reader->tail % EVENTS_A_RELEASE == 0)
			release_room(reader);
	}
	release_room(reader);
}

/* A process that has ended has no executable. */
static void note_unannounced_exec(struct reader *reader)
{
	g_autofree char *link = g_strdup_printf("/proc/%u/exe", reader->pid);
	g_autofree char *successor = reader->has_launched ? NULL : g_file_read_link(link, NULL);

	if (successor)
		note_unseen(reader, "became another program without going through libc");
}

/* Gives the ledger what has arrived. False once the program has gone and the ring is empty. */
static bool drain_ring(struct reader *reader)
{
	struct flock held = { .l_type = F_WRLCK, .l_start = reader->number, .l_len = 1 };
	bool alive = fcntl(reader->heap->memory, F_OFD_GETLK, &held) || held.l_type != F_UNLCK;
	uint64_t now = clock_now();

	read_events(reader, alive);
	ledger_advance(reader->ledger, now);
	if (!alive)
		note_unannounced_exec(reader);
	return alive;
}

static void open_reader(struct heap *heap, uint32_t number)
{
	struct heap_ring *ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED,
				      heap->memory, heap_ring_offset(number));

	if (ring == MAP_FAILED)
		return; /* the program waits, and the next round tries again */

	g_autofree char *name = g_strndup(ring->name, sizeof(ring->name));
	g_autofree char *maps = g_strdup_printf("/proc/%u/maps", ring->pid);
	struct reader reader = {
		.heap = heap,
		.ring = ring,
		.ledger =
			ledger_open(heap->ledgers, ring->pid, ring->parent_pid, name, clock_now()),
		.number = number,
		.pid = ring->pid,
		.maps = open(maps, O_RDONLY | O_CLOEXEC),
		.line = g_string_new(NULL),
	};

	heap->being_read[number] = heap->any_program = true;
	array_push(&heap->readers, reader);
}

static void close_reader(struct reader *reader)
{
	ledger_close(reader->ledger);
	munmap(reader->ring, sizeof(*reader->ring));
	file_close(&reader->maps);
	g_string_free(reader->line, TRUE);
}

/* A writer that does not wait, or may not make system calls, rings without waking this. */
static void *answer_doorbell(void *context)
{
	struct heap *heap = context;
	uint32_t *doorbell = &heap->header->doorbell;
	struct timespec pause = { .tv_nsec = (heap->header->sample_bytes ? 5 : 2) * MILLISECOND };

	while (!__atomic_load_n(&heap->closing, __ATOMIC_SEQ_CST)) {
		if (__atomic_exchange_n(doorbell, 0, __ATOMIC_SEQ_CST))
			eventfd_write(heap->bell, 1);
		syscall(SYS_futex, doorbell, FUTEX_WAIT, 0, &pause);
	}
	return NULL;
}

static void recycle(struct heap *heap, uint32_t number)
{
	heap->being_read[number] = false;
	fallocate(heap->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
		  heap_ring_offset(number), sizeof(struct heap_ring));
	__atomic_store_n(&heap->header->states[number], HEAP_RING_FREE, __ATOMIC_RELEASE);
}

static void heap_drain(struct source *source, struct collection *collection)
{
	struct heap *heap = (void *)source;
	const uint8_t *states = heap->header->states, *end = states + HEAP_RINGS;
	uint32_t kept = 0;

	for (const uint8_t *at = states; (at = memchr(at, HEAP_RING_READY, end - at)); at++)
		if (!heap->being_read[at - states])
			open_reader(heap, at - states);
	for_each(reader, &heap->readers) {
		if (drain_ring(reader)) {
			heap->readers.items[kept++] = *reader;
		} else {
			close_reader(reader);
			recycle(heap, reader->number);
		}
	}
	heap->readers.count = kept;
}

static bool heap_enable(struct source *source, bool on, GError **error)
{
	struct heap *heap = (void *)source;

	heap_drain(source, heap->collection);
	heap->enabled = on;
	return true;
}

static void close_readers(struct heap *heap)
{
	for_each(reader, &heap->readers)
		close_reader(reader);
	array_free(&heap->readers);
}

static void note_awaited(const struct heap *heap)
{
	brief_list missing = { 0 };

	for_each(program, &heap->awaited)
		if (program->count > 0 && *program->name)
			brief_list_add(&missing, program->name);

	g_autofree char *names = brief_list_finish(&missing);

	if (names)
		note_add(
			heap->collection->recording, "source",
			"Allocations are missing: %s did not load the heap library. Static, setuid, "
			"32-bit and musl programs cannot, so what they start is missing too. Nor can one "
			"that is started under a seccomp filter, as another user, or in another root "
			"directory or namespace.",
			names);
}

static void heap_finish(struct source *source, struct collection *collection)
{
	struct heap *heap = (void *)source;
	struct recording *recording = collection->recording;

	if (heap->readers.count)
		note_add(recording, "heap",
			 "%u of the processes were still running at the end. What they held counts "
			 "as leaked, and what they did later is missing.",
			 heap->readers.count);
	close_readers(heap);
	if (!heap->any_program)
		note_add(recording, "source",
			 "The command never loaded the heap library, so nothing was recorded.");
	note_awaited(heap);
	if (heap->header->missed)
		note_add(
			recording, "heap",
			"%u processes are missing, with all that they started: they had changed user, root directory or namespace, "
			"or were out of descriptors or address space, or %u others were running.",
			heap->header->missed, HEAP_RINGS);
	if (heap->header->sandboxed)
		note_add(
			recording, "heap",
			"%u processes are missing, with all that they started: they were forked under a seccomp filter, which "
			"might have killed them for connecting to sepctl.",
			heap->header->sandboxed);
	if (recording->info.cut_stacks)
		note_add(recording, "heap",
			 "%s allocations have a stack that is cut, at code with neither a usable "
			 "unwind table nor a frame pointer, or where stacks were switched.",
			 text_count(recording->info.cut_stacks).text);
}

static void heap_close(struct source *source)
{
	struct heap *heap = (void *)source;

	close_readers(heap);
	if (heap->doorbell_thread) {
		__atomic_store_n(&heap->closing, true, __ATOMIC_SEQ_CST);
		wake(&heap->header->doorbell);
		g_thread_join(heap->doorbell_thread);
	}
	if (heap->header) {
		pthread_mutex_unlock(&heap->header->collector);
		munmap(heap->header, sizeof(*heap->header));
	}
	g_clear_pointer(&heap->ledgers, ledgers_free);
	file_close(&heap->memory);
	table_free(&heap->awaited);
	file_close(&heap->bell);
	g_free(heap);
}

static const struct source_ops heap_ops = {
	.enable = heap_enable, .drain = heap_drain, .finish = heap_finish, .close = heap_close
};

/* The file is sparse: only rings in use take memory. Sealed, it cannot be cut short under us. */
static bool create_memory(struct heap *heap, GError **error)
{
	struct heap_header *header = MAP_FAILED;
	pthread_mutexattr_t kind;

	heap->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	heap->memory = memfd_create("sep-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (heap->bell >= 0 && heap->memory >= 0 &&
	    !ftruncate(heap->memory, heap_ring_offset(HEAP_RINGS)) &&
	    !fcntl(heap->memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		header = mmap(NULL, sizeof(*header), PROT_READ | PROT_WRITE, MAP_SHARED,
			      heap->memory, 0);
	if (header == MAP_FAILED)
		return fail_errno(error, "cannot make the memory to share with the command");
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&header->collector, &kind);
	pthread_mutex_lock(&header->collector);
	header->sample_bytes = heap->collection->plan->heap_sample_bytes;
	heap->header = header;
	return true;
}

struct source *heap_open(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;

	if (!preload_check(plan, error))
		return NULL;

	uint64_t interval = (plan->heap_sample_bytes ? 100 : 10) * MILLISECOND;
	struct heap *heap = g_new(struct heap, 1);

	*heap = (struct heap){ .source = { .ops = &heap_ops, .interval = interval },
			       .collection = collection };
	if (!create_memory(heap, error) || !preload_arrange(collection, heap->memory, error)) {
		heap_close(&heap->source);
		return NULL;
	}
	heap->ledgers = ledgers_new(collection->reducer, plan->heap_sample_bytes);
	heap->doorbell_thread = g_thread_new("doorbell", answer_doorbell, heap);
	collection_watch(collection, heap->bell);
	collection->recording->info.source = RUN_HEAP;
	collection->recording->info.heap_sample_bytes = plan->heap_sample_bytes;
	if (plan->heap_sample_bytes)
		note_add(collection->recording, "heap",
			 "All figures are estimates, from one sample in every %s bytes allocated.",
			 text_count(plan->heap_sample_bytes).text);
	return &heap->source;
}
