#include "collect/perf/deep_stacks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/embed.h"
#include "collect/perf/deep_stacks_program.h"
#include "system/cpus.h"

/* Some kernels read the clock for a sample before the program runs, and others after. */
#define SAME_MOMENT (100 * MICROSECOND)
/* By this long after a sample, its pages are in the ring, whatever other CPUs put among them. */
#define LONGEST_COPY (50 * MILLISECOND)

enum { PAGE = STACK_PAGE };

extern const struct embedded embedded_deep_stacks_program;

/* What the program copied for one sample. */
struct rest {
	struct stack_part first;
	uint64_t last_time;
	uint64_t reached; /* the address after its last page */
	uint8_t *bytes; /* from the page of the stack pointer up; NULL until there is a page */
};

struct deep_stacks {
	const struct perf_set *set;
	struct bpf_object *object; /* it owns both descriptors */
	int program, ring;
	struct ring_buffer *reader;
	uint64_t read_until, wanted_until; /* times of samples */
	ARRAY(GQueue) waiting; /* for each CPU, its struct rest in order */
	struct rest *in_use;
};

static GQueue *waiting_on(struct deep_stacks *deep, uint32_t cpu)
{
	cpu = MIN(cpu, MOST_CPUS - 1);
	if (cpu >= deep->waiting.count)
		array_resize(&deep->waiting, cpu + 1);
	return &deep->waiting.items[cpu];
}

/* Fails, to end the reading, at a sample past those wanted: deep ones may never cease. */
static int take_part(void *context, void *bytes, size_t size)
{
	struct deep_stacks *deep = context;
	const struct stack_part *part = bytes;
	bool has_page = size > PAGE;
	GQueue *queue = waiting_on(deep, part->cpu);
	struct rest *rest = g_queue_peek_tail(queue);

	if (!has_page) {
		rest = g_new(struct rest, 1);
		*rest = (struct rest){ .first = *part,
				       .last_time = part->time,
				       .reached = part->address };
		g_queue_push_tail(queue, rest);
		deep->read_until = part->time;
	} else if (rest && rest->reached < rest->first.end) {
		uint64_t base = rest->first.sp & -PAGE;

		rest->bytes = rest->bytes ?: g_malloc(rest->first.end - base + PAGE);
		memcpy(rest->bytes + (rest->reached - base), part + 1, PAGE);
		rest->reached += PAGE;
		rest->last_time = part->time;
	}
	return deep->read_until > deep->wanted_until ? -1 : 0;
}

/*
 * Reads as far as a sample needs. A collector that was behind and read on to the present would
 * never catch up. libbpf stops at a record that is still being written, which takes microseconds.
 */
static void take_parts(struct deep_stacks *deep, uint64_t sample_time)
{
	struct pollfd unread = { .fd = deep->ring, .events = POLLIN };

	deep->wanted_until = MIN(sample_time + LONGEST_COPY, clock_now());
	while (deep->read_until <= deep->wanted_until && poll(&unread, 1, 0) > 0 &&
	       ring_buffer__consume(deep->reader) >= 0)
		continue;
}

static int kernels_pages(const struct perf_set *set)
{
	return set->stack_limit ? MAX(set->stack_limit, SHORTEST_RATIONED_COPY) / PAGE
				: KERNELS_PAGES;
}

static bool copies_whole_stacks(const struct perf_set *set, const struct perf_stream *stream)
{
	return (int)stream->attr.sample_stack_user / PAGE >= kernels_pages(set);
}

static void attach(const struct deep_stacks *deep)
{
	for_each(ring, &deep->set->rings)
		for_each(handle, &ring->handles)
			if (copies_whole_stacks(deep->set,
						&deep->set->streams.items[handle->stream]))
				ioctl(handle->fd, PERF_EVENT_IOC_SET_BPF, deep->program);
}

static bool load(struct deep_stacks *deep)
{
	struct rlimit locked;

	libbpf_set_print(NULL);
	deep->object = bpf_object__open_mem(embedded_deep_stacks_program.bytes,
					    embedded_deep_stacks_program.size, NULL);
	/* Before Linux 5.11 libbpf raises this limit, which the command must not inherit. */
	getrlimit(RLIMIT_MEMLOCK, &locked);

	uint64_t bytes = MIN(STACK_RING_BYTES, ring_budget(deep->set->collection->plan,
							   RING_DEEP_STACKS, machine_size_here()));
	int pages = kernels_pages(deep->set);
	bool loaded =
		deep->object &&
		!bpf_map__set_max_entries(bpf_object__find_map_by_name(deep->object, "parts"),
					  MAX(bytes, 2 * DEEPEST_STACK)) &&
		!bpf_map__set_initial_value(bpf_object__find_map_by_name(deep->object, ".rodata"),
					    &pages, sizeof(pages)) &&
		!bpf_object__load(deep->object);

	setrlimit(RLIMIT_MEMLOCK, &locked);
	if (!loaded)
		return false;
	deep->program = bpf_program__fd(bpf_object__next_program(deep->object, NULL));
	deep->ring = bpf_object__find_map_fd_by_name(deep->object, "parts");
	deep->reader = ring_buffer__new(deep->ring, take_part, deep, NULL);
	return deep->reader;
}

struct deep_stacks *deep_stacks_open(const struct perf_set *set)
{
	bool wanted = false;

	for_each(stream, &set->streams)
		wanted |= copies_whole_stacks(set, stream);
	if (!wanted)
		return NULL;

	struct deep_stacks *deep = g_new(struct deep_stacks, 1);

	*deep = (struct deep_stacks){ .set = set };
	if (!load(deep)) {
		deep_stacks_free(deep);
		return NULL;
	}
	attach(deep);
	collection_watch(set->collection, deep->ring);
	set->collection->recording->info.deepest_stack = DEEPEST_STACK;
	return deep;
}

static void rest_free(void *pointer)
{
	struct rest *rest = pointer;

	if (rest)
		g_free(rest->bytes);
	g_free(rest);
}

void deep_stacks_free(struct deep_stacks *deep)
{
	if (!deep)
		return;
	ring_buffer__free(deep->reader);
	bpf_object__close(deep->object);
	for_each(queue, &deep->waiting)
		g_queue_clear_full(queue, rest_free);
	array_free(&deep->waiting);
	rest_free(deep->in_use);
	g_free(deep);
}

void deep_stacks_follow_cpus(const struct deep_stacks *deep)
{
	if (deep && cpus_count(&deep->set->collection->returned_cpus))
		attach(deep);
}

static uint64_t time_apart(const struct rest *rest, uint64_t time)
{
	return time < rest->first.time ? rest->first.time - time
				       : time - MIN(time, rest->last_time);
}

/* How far in time a rest is from a sample, if it has its registers. */
static uint64_t distance(const struct rest *rest, const struct record *record)
{
	const uint64_t *registers = record->sample.user_registers;

	return rest && rest->first.sp == registers[X86_SP] && rest->first.ip == registers[X86_IP]
		       ? time_apart(rest, record->time)
		       : UINT64_MAX;
}

/* The rest that was copied for a sample, which the caller frees; or NULL. Earlier ones go. */
static struct rest *find_rest(struct deep_stacks *deep, const struct record *record)
{
	GQueue *queue = waiting_on(deep, record->cpu);
	struct rest *first;

	while ((first = g_queue_peek_head(queue))) {
		uint64_t apart = distance(first, record);

		if (apart < SAME_MOMENT && apart <= distance(g_queue_peek_nth(queue, 1), record))
			return g_queue_pop_head(queue);
		if (first->first.time > record->time)
			break;
		rest_free(g_queue_pop_head(queue));
	}
	return NULL;
}

void deep_stacks_extend(struct deep_stacks *deep, struct record *record)
{
	struct sample_record *sample = &record->sample;

	if (!deep || !sample->user_registers)
		return;
	take_parts(deep, record->time);
	rest_free(deep->in_use);

	const struct rest *rest = deep->in_use = find_rest(deep, record);
	uint64_t sp = sample->user_registers[X86_SP], copied = sp + sample->stack_size;

	if (!rest || rest->first.address > copied || !rest->bytes || rest->reached <= copied)
		return;
	if (sample->stack)
		memcpy(rest->bytes + sp % PAGE, sample->stack, sample->stack_size);
	sample->stack = rest->bytes + sp % PAGE;
	sample->stack_size = rest->reached - sp;
}
