#include "collect/perf/deep_stacks.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "collect/perf/deep_stacks_program.h"
#include "machine/bpf_call.h"
#include "system/cpus.h"
#include "system/file.h"

/* Some kernels read the clock for a sample before the program runs, and others after. */
#define SAME_MOMENT (100 * MICROSECOND)

enum { PAGE = STACK_PAGE };

/* What the program copied for one sample. */
struct rest {
	struct stack_part first;
	uint64_t last_time;
	uint64_t reached; /* the address after its last page */
	uint8_t *bytes; /* from the page of the stack pointer up; NULL until there is a page */
};

struct deep_stacks {
	const struct perf_set *set;
	int budget, ring, program;
	uint64_t *consumed;
	const uint8_t *produced; /* a page with the position, then the ring twice over */
	ARRAY(GQueue) waiting; /* for each CPU, its struct rest in order */
	struct rest *in_use;
};

static int create_map(enum bpf_map_type type, uint32_t key_size, uint32_t value_size, uint32_t size)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.map_type = type;
	attr.key_size = key_size;
	attr.value_size = value_size;
	attr.max_entries = size;
	return bpf(BPF_MAP_CREATE, &attr);
}

static void *map_ring(int fd, size_t size, int protection, off_t offset)
{
	void *pages = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	return pages == MAP_FAILED ? NULL : pages;
}

static bool copies_whole_stacks(const struct perf_stream *stream)
{
	return stream->attr.sample_stack_user >= KERNELS_PAGES * PAGE;
}

static void attach(const struct deep_stacks *deep)
{
	for_each(ring, &deep->set->rings)
		for_each(handle, &ring->handles)
			if (copies_whole_stacks(&deep->set->streams.items[handle->stream]))
				ioctl(handle->fd, PERF_EVENT_IOC_SET_BPF, deep->program);
}

struct deep_stacks *deep_stacks_open(const struct perf_set *set, struct collection *collection)
{
	bool wanted = false;

	for_each(stream, &set->streams)
		wanted |= copies_whole_stacks(stream);

	int ring = wanted ? create_map(BPF_MAP_TYPE_RINGBUF, 0, 0, STACK_RING_BYTES) : -1;

	if (ring < 0)
		return NULL;

	struct deep_stacks *deep = g_new(struct deep_stacks, 1);

	*deep = (struct deep_stacks){
		.set = set,
		.budget = create_map(BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), sizeof(uint64_t), 1),
		.ring = ring,
		.consumed = map_ring(ring, PAGE, PROT_READ | PROT_WRITE, 0),
		.produced = map_ring(ring, PAGE + 2 * STACK_RING_BYTES, PROT_READ, PAGE),
	};
	deep->program = deep_stacks_load_program(ring, deep->budget);
	if (deep->program < 0 || !deep->consumed || !deep->produced) {
		deep_stacks_free(deep);
		return NULL;
	}
	attach(deep);
	collection_watch(collection, ring);
	fact_set_number(collection->recording, "deepest_stack", DEEPEST_STACK);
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
	if (deep->consumed)
		munmap(deep->consumed, PAGE);
	if (deep->produced)
		munmap((void *)deep->produced, PAGE + 2 * STACK_RING_BYTES);
	file_close(&deep->program);
	file_close(&deep->ring);
	file_close(&deep->budget);
	for_each(queue, &deep->waiting)
		g_queue_clear_full(queue, rest_free);
	array_free(&deep->waiting);
	rest_free(deep->in_use);
	g_free(deep);
}

void deep_stacks_follow_cpus(const struct deep_stacks *deep, const struct collection *collection)
{
	if (deep && cpus_count(&collection->returned_cpus))
		attach(deep);
}

static GQueue *waiting_on(struct deep_stacks *deep, uint32_t cpu)
{
	cpu = MIN(cpu, MOST_CPUS - 1);
	if (cpu >= deep->waiting.count)
		array_resize(&deep->waiting, cpu + 1);
	return &deep->waiting.items[cpu];
}

static void take_part(struct deep_stacks *deep, const struct stack_part *part, bool has_page)
{
	GQueue *queue = waiting_on(deep, part->cpu);
	struct rest *rest = g_queue_peek_tail(queue);

	if (!has_page) {
		rest = g_new(struct rest, 1);
		*rest = (struct rest){ .first = *part,
				       .last_time = part->time,
				       .reached = part->address };
		g_queue_push_tail(queue, rest);
	} else if (rest && rest->reached < rest->first.end) {
		uint64_t base = rest->first.sp & -PAGE;

		rest->bytes = rest->bytes ?: g_malloc(rest->first.end - base + PAGE);
		memcpy(rest->bytes + (rest->reached - base), part + 1, PAGE);
		rest->reached += PAGE;
		rest->last_time = part->time;
	}
}

/* A record that another CPU is still writing is ready in microseconds. */
static void take_parts(struct deep_stacks *deep)
{
	uint64_t head = __atomic_load_n((const uint64_t *)deep->produced, __ATOMIC_ACQUIRE);

	for (uint64_t tail = *deep->consumed; tail < head;) {
		const uint8_t *record = deep->produced + PAGE + tail % STACK_RING_BYTES;
		uint32_t size = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);

		if (size & BPF_RINGBUF_BUSY_BIT)
			continue;
		take_part(deep, (const void *)(record + BPF_RINGBUF_HDR_SZ), size > PAGE);
		tail += BPF_RINGBUF_HDR_SZ + size;
		__atomic_store_n(deep->consumed, tail, __ATOMIC_RELEASE);
	}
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
	take_parts(deep);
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
