#include "collect/heap/heap.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/handout.h"
#include "collect/heap/preloadable.h"
#include "collect/heap/ring.h"
#include "system/file.h"

extern const struct embedded embedded_heap_library;

struct heap {
	struct source source;
	struct heap_readers shared;
	struct heap_header *header;
	ARRAY(struct heap_reader) readers;
	bool being_read[HEAP_RINGS];
	bool enabled, any_program;
	/* The library keeps no descriptor, so a thread turns its futex into one. */
	GThread *porter;
	int bell;
	bool closing;
};

/* A running program cannot wake anyone, so this looks often while it has lately been wanted. */
static void *answer_doorbell(void *context)
{
	struct heap *heap = context;
	uint32_t *doorbell = &heap->header->doorbell;
	long shortest = 100 * MICROSECOND, pause = shortest;
	long longest = (heap->header->sample_bytes ? 5 : 2) * MILLISECOND;

	for (;;) {
		bool rung = __atomic_exchange_n(doorbell, 0, __ATOMIC_SEQ_CST);

		if (__atomic_load_n(&heap->closing, __ATOMIC_SEQ_CST))
			return NULL;
		if (rung)
			eventfd_write(heap->bell, 1);
		pause = rung ? shortest : MIN(2 * pause, longest);
		syscall(SYS_futex, doorbell, FUTEX_WAIT, 0, &(struct timespec){ .tv_nsec = pause });
	}
}

static void begin_reading(struct heap *heap, uint32_t number)
{
	struct heap_reader reader;

	if (!heap_reader_open(&reader, &heap->shared, number))
		return; /* the program waits, and the next round tries again */
	heap->being_read[number] = heap->any_program = true;
	array_push(&heap->readers, reader);
}

static void recycle(struct heap *heap, uint32_t number)
{
	heap->being_read[number] = false;
	fallocate(heap->shared.memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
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
			begin_reading(heap, at - states);
	for_each(reader, &heap->readers) {
		reader->paused = !heap->enabled;
		if (heap_reader_drain(reader)) {
			heap->readers.items[kept++] = *reader;
		} else {
			heap_reader_close(reader);
			recycle(heap, reader->number);
		}
	}
	heap->readers.count = kept;
}

static bool heap_enable(struct source *source, bool on, GError **error)
{
	struct heap *heap = (void *)source;

	heap_drain(source, heap->shared.collection);
	heap->enabled = on;
	return true;
}

static void close_readers(struct heap *heap)
{
	for_each(reader, &heap->readers)
		heap_reader_close(reader);
	array_free(&heap->readers);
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
	heap_launches_note(&heap->shared.launches, recording);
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

	uint64_t cut = ledgers_cut_stacks(heap->shared.ledgers);

	fact_set_number(recording, "cut_stacks", cut);
	if (cut)
		note_add(recording, "heap",
			 "%s allocations have a stack that is cut, at code with neither a usable "
			 "unwind table nor a frame pointer, or where stacks were switched.",
			 text_count(cut).text);
}

static void heap_close(struct source *source)
{
	struct heap *heap = (void *)source;

	close_readers(heap);
	if (heap->porter) {
		__atomic_store_n(&heap->closing, true, __ATOMIC_SEQ_CST);
		__atomic_store_n(&heap->header->doorbell, 1, __ATOMIC_SEQ_CST);
		heap_wake(&heap->header->doorbell);
		g_thread_join(heap->porter);
	}
	if (heap->header) {
		pthread_mutex_unlock(&heap->header->collector);
		munmap(heap->header, sizeof(*heap->header));
	}
	g_clear_pointer(&heap->shared.ledgers, ledgers_free);
	file_close(&heap->shared.memory);
	table_free(&heap->shared.launches);
	file_close(&heap->bell);
	g_free(heap);
}

static const struct source_ops heap_ops = { heap_enable, heap_drain, heap_finish, heap_close };

/* The file is sparse: only rings in use take memory. Sealed, it cannot be cut short under us. */
static bool create_memory(struct heap *heap, GError **error)
{
	struct heap_header *header = MAP_FAILED;
	pthread_mutexattr_t kind;

	heap->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	heap->shared.memory = memfd_create("sep-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (heap->bell >= 0 && heap->shared.memory >= 0 &&
	    !ftruncate(heap->shared.memory, heap_ring_offset(HEAP_RINGS)) &&
	    !fcntl(heap->shared.memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		header = mmap(NULL, sizeof(*header), PROT_READ | PROT_WRITE, MAP_SHARED,
			      heap->shared.memory, 0);
	if (header == MAP_FAILED)
		return fail_errno(error, "cannot make the memory to share with the command");
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&header->collector, &kind);
	pthread_mutex_lock(&header->collector);
	header->sample_bytes = heap->shared.collection->plan->heap_sample_bytes;
	heap->header = header;
	return true;
}

static bool prepare_environment(struct heap *heap, GError **error)
{
	struct collection *collection = heap->shared.collection;
	bool as_root = collection->plan->as_root;
	g_autofree char *memory = handout_file(heap->shared.memory, as_root, error);
	g_autofree char *library =
		memory ? handout_library(&embedded_heap_library, HEAP_LIBRARY_LABEL, as_root, error)
		       : NULL;

	if (!library)
		return false;

	/* First, so that an allocator that the user preloads is underneath. */
	g_autofree char *preload = g_strjoin(
		":", library, g_environ_getenv(collection->environment, "LD_PRELOAD"), NULL);
	guint count = g_strv_length(collection->environment);

	/* The user's entry stays as it is. The loader takes the last, and the library removes both.
	 */
	collection->environment = g_renew(char *, collection->environment, count + 3);
	collection->environment[count++] = g_strconcat("LD_PRELOAD=", preload, NULL);
	collection->environment[count++] = g_strconcat(HEAP_VARIABLE "=", memory, NULL);
	collection->environment[count] = NULL;
	return true;
}

struct source *heap_open(struct collection *collection, GError **error)
{
	const struct plan *plan = collection->plan;

	if (!preloadable_check(plan, error))
		return NULL;

	uint64_t interval = (plan->heap_sample_bytes ? 100 : 10) * MILLISECOND;
	struct heap *heap = g_new(struct heap, 1);

	*heap = (struct heap){ { &heap_ops, .interval = interval }, { collection } };
	if (!create_memory(heap, error) || !prepare_environment(heap, error)) {
		heap_close(&heap->source);
		return NULL;
	}
	heap->shared.ledgers = ledgers_new(collection->reducer, plan->heap_sample_bytes);
	heap->porter = g_thread_new("doorbell", answer_doorbell, heap);
	collection_watch(collection, heap->bell);
	fact_set_text(collection->recording, "source", "heap");
	if (plan->heap_sample_bytes) {
		fact_set_number(collection->recording, "heap_sample_bytes",
				plan->heap_sample_bytes);
		note_add(collection->recording, "heap",
			 "All figures are estimates, from one sample in every %s bytes allocated.",
			 text_count(plan->heap_sample_bytes).text);
	}
	return &heap->source;
}
