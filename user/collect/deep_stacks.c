#include "collect/bpf_call.h"
#include "collect/deep_stacks.h"

#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/file.h"
#include "base/table.h"

/* The program and the kernel each read the clock for a sample, this far apart at most. */
#define SAME_MOMENT (100 * MICROSECOND)

enum {
	PAGE = 4096,
	/* The kernel's copy is longer than this, unless the stack ends. The rest overlaps it. */
	SHALLOW = 60 << 10,
	REST_BEGINS = SHALLOW - PAGE,
	DEEPEST = 512 << 10,
	RING_BYTES = 16 << 20,
	MOST_THREADS = 4096,
};

/* What the program writes to its ring. */
struct stack_page {
	uint64_t time, sp, address, cpu;
	uint8_t bytes[PAGE];
};

/* The pages of one sample, from `address` on, each at its distance from `sp` in `bytes`. */
struct rest {
	uint64_t time, sp, address;
	GByteArray *bytes;
};

struct stack_end {
	uint32_t tid, unused;
	uint64_t address;
};

struct deep_stacks {
	int ends, ring, program;
	uint64_t *consumed;
	const uint8_t *produced; /* a page with the position, then the ring twice over */
	TABLE(struct stack_end) known_ends;
	ARRAY(GQueue) waiting; /* for each CPU, its struct rest in order */
	struct rest *in_use;
};

#define INSTRUCTION(code, to, from, offset, number) \
	((struct bpf_insn){ code, to, from, offset, number })
#define COPY(to, from) INSTRUCTION(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define WITH_NUMBER(operation, to, number) INSTRUCTION(BPF_ALU64 | (operation), to, 0, 0, number)
#define WITH_REGISTER(operation, to, from) \
	INSTRUCTION(BPF_ALU64 | BPF_X | (operation), to, from, 0, 0)
#define WIDE(to, kind, number)                                                  \
	INSTRUCTION(BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, (int32_t)(number)), \
		INSTRUCTION(0, 0, 0, 0, (int32_t)((uint64_t)(number) >> 32))
#define LOAD(to, base, offset) INSTRUCTION(BPF_LDX | BPF_DW | BPF_MEM, to, base, offset, 0)
#define STORE(base, offset, from) INSTRUCTION(BPF_STX | BPF_DW | BPF_MEM, base, from, offset, 0)
#define FIELD(name) offsetof(struct stack_page, name)
#define CALL(helper) INSTRUCTION(BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper)
/* A jump's offset holds its label until the program is complete. */
#define JUMP_IF(test, left, number, label) INSTRUCTION(BPF_JMP | (test), left, 0, label, number)

static int load_program(const struct deep_stacks *deep, const struct stat *namespace)
{
	enum { R0, R1, R2, R3, R4, RECORD = 6, SP, END, DONE_BYTES, FRAME };
	enum { TID = -8, TIME = -16, ADDRESS = -24 }; /* in the frame */
	enum { NEXT_PAGE = 1, FINISH };
	const struct bpf_insn start[] = {
		LOAD(SP, R1, offsetof(struct user_regs_struct, rsp)),
		WIDE(R1, 0, namespace->st_dev),
		WIDE(R2, 0, namespace->st_ino),
		COPY(R3, FRAME),
		WITH_NUMBER(BPF_ADD, R3, TID),
		WITH_NUMBER(BPF_MOV, R4, sizeof(struct bpf_pidns_info)),
		CALL(get_ns_current_pid_tgid),
		JUMP_IF(BPF_JNE, R0, 0, FINISH),
		WIDE(R1, BPF_PSEUDO_MAP_FD, deep->ends),
		COPY(R2, FRAME),
		WITH_NUMBER(BPF_ADD, R2, TID),
		CALL(map_lookup_elem),
		JUMP_IF(BPF_JEQ, R0, 0, FINISH),
		LOAD(END, R0, 0),
		COPY(R1, END),
		WITH_REGISTER(BPF_SUB, R1, SP),
		JUMP_IF(BPF_JLE, R1, SHALLOW, FINISH),
		JUMP_IF(BPF_JGT, R1, DEEPEST, FINISH),
		CALL(ktime_get_ns),
		STORE(FRAME, TIME, R0),
		WITH_NUMBER(BPF_MOV, DONE_BYTES, 0),
	};
	const struct bpf_insn each_page[] = {
		WIDE(R1, BPF_PSEUDO_MAP_FD, deep->ring),
		WITH_NUMBER(BPF_MOV, R2, sizeof(struct stack_page)),
		WITH_NUMBER(BPF_MOV, R3, 0),
		CALL(ringbuf_reserve),
		JUMP_IF(BPF_JEQ, R0, 0, FINISH),
		COPY(RECORD, R0),
		CALL(get_smp_processor_id),
		STORE(RECORD, FIELD(cpu), R0),
		LOAD(R0, FRAME, TIME),
		STORE(RECORD, FIELD(time), R0),
		STORE(RECORD, FIELD(sp), SP),
		COPY(R3, SP),
		WITH_NUMBER(BPF_ADD, R3, REST_BEGINS),
		WITH_NUMBER(BPF_AND, R3, -PAGE),
		WITH_REGISTER(BPF_ADD, R3, DONE_BYTES),
		STORE(RECORD, FIELD(address), R3),
		STORE(FRAME, ADDRESS, R3),
		COPY(R1, RECORD),
		WITH_NUMBER(BPF_ADD, R1, FIELD(bytes)),
		WITH_NUMBER(BPF_MOV, R2, PAGE),
		CALL(probe_read_user), /* a page that is absent reads as zeros */
		COPY(R1, RECORD),
		WITH_NUMBER(BPF_MOV, R2, BPF_RB_NO_WAKEUP),
		CALL(ringbuf_submit),
		COPY(R1, END),
		LOAD(R2, FRAME, ADDRESS),
		WITH_REGISTER(BPF_SUB, R1, R2),
		JUMP_IF(BPF_JLE, R1, PAGE, FINISH),
		WITH_NUMBER(BPF_ADD, DONE_BYTES, PAGE),
		JUMP_IF(BPF_JLT, DONE_BYTES, DEEPEST, NEXT_PAGE),
	};
	/* 1 lets the sample be written as usual. */
	const struct bpf_insn finish[] = { WITH_NUMBER(BPF_MOV, R0, 1),
					   INSTRUCTION(BPF_JMP | BPF_EXIT, 0, 0, 0, 0) };
	const int labels[] = { [NEXT_PAGE] = G_N_ELEMENTS(start),
			       [FINISH] = G_N_ELEMENTS(start) + G_N_ELEMENTS(each_page) };
	struct bpf_insn code[(sizeof(start) + sizeof(each_page) + sizeof(finish)) / sizeof(*start)];

	memcpy(mempcpy(mempcpy(code, start, sizeof(start)), each_page, sizeof(each_page)), finish,
	       sizeof(finish));
	for (int i = 0; i < labels[FINISH]; i++)
		if (BPF_CLASS(code[i].code) == BPF_JMP && code[i].off)
			code[i].off = (int16_t)(labels[code[i].off] - i - 1);

	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_PERF_EVENT;
	attr.insn_cnt = G_N_ELEMENTS(code);
	attr.insns = (uintptr_t)code;
	attr.license = (uintptr_t) "GPL";
	g_strlcpy(attr.prog_name, "sep_deep_stacks", sizeof(attr.prog_name));
	return bpf(BPF_PROG_LOAD, &attr);
}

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

struct deep_stacks *deep_stacks_new(void)
{
	struct deep_stacks *deep = g_new(struct deep_stacks, 1);
	struct stat namespace = { 0 };

	stat("/proc/self/ns/pid", &namespace);
	*deep = (struct deep_stacks){
		create_map(BPF_MAP_TYPE_LRU_HASH, sizeof(uint32_t), sizeof(uint64_t), MOST_THREADS),
		create_map(BPF_MAP_TYPE_RINGBUF, 0, 0, RING_BYTES),
	};
	deep->program = load_program(deep, &namespace);
	deep->consumed = map_ring(deep->ring, PAGE, PROT_READ | PROT_WRITE, 0);
	deep->produced = map_ring(deep->ring, PAGE + 2 * RING_BYTES, PROT_READ, PAGE);
	if (deep->program >= 0 && deep->consumed && deep->produced)
		return deep;
	deep_stacks_free(deep);
	return NULL;
}

static void rest_free(void *pointer)
{
	struct rest *rest = pointer;

	if (rest)
		g_byte_array_unref(rest->bytes);
	g_free(rest);
}

void deep_stacks_free(struct deep_stacks *deep)
{
	if (!deep)
		return;
	if (deep->consumed)
		munmap(deep->consumed, PAGE);
	if (deep->produced)
		munmap((void *)deep->produced, PAGE + 2 * RING_BYTES);
	file_close(&deep->program);
	file_close(&deep->ring);
	file_close(&deep->ends);
	for_each(queue, &deep->waiting)
		g_queue_clear_full(queue, rest_free);
	array_free(&deep->waiting);
	table_free(&deep->known_ends);
	rest_free(deep->in_use);
	g_free(deep);
}

void deep_stacks_attach(const struct deep_stacks *deep, const struct perf_set *set)
{
	for_each(ring, &set->rings)
		for_each(handle, &ring->handles)
			ioctl(handle->fd, PERF_EVENT_IOC_SET_BPF, deep->program);
}

/* A copy that stops short has met the stack's end, or a hole, which lies below a known end. */
static void learn_end(struct deep_stacks *deep, uint32_t tid, uint64_t address)
{
	struct stack_end wanted = { tid };

	if (deep->known_ends.count == MOST_THREADS)
		table_free(&deep->known_ends);

	uint32_t row = table_intern_key(&deep->known_ends, &wanted, sizeof(tid));
	struct stack_end *end = &deep->known_ends.items[row];
	union bpf_attr attr;

	if (end->address - address < DEEPEST)
		return;
	end->address = address;
	memset(&attr, 0, sizeof(attr));
	attr.map_fd = deep->ends;
	attr.key = (uintptr_t)&tid;
	attr.value = (uintptr_t)&address;
	bpf(BPF_MAP_UPDATE_ELEM, &attr);
}

static GQueue *waiting_on(struct deep_stacks *deep, uint32_t cpu)
{
	cpu = MIN(cpu, MOST_CPUS - 1);
	if (cpu >= deep->waiting.count)
		array_resize(&deep->waiting, cpu + 1);
	return &deep->waiting.items[cpu];
}

static void take_page(struct deep_stacks *deep, const struct stack_page *page)
{
	GQueue *queue = waiting_on(deep, page->cpu);
	struct rest *rest = g_queue_peek_tail(queue);

	if (!rest || rest->time != page->time) {
		rest = g_new(struct rest, 1);
		*rest = (struct rest){ page->time, page->sp, page->address, g_byte_array_new() };
		g_byte_array_set_size(rest->bytes, page->address - page->sp);
		g_queue_push_tail(queue, rest);
	}
	g_byte_array_append(rest->bytes, page->bytes, PAGE);
}

/* A page that another CPU is still writing is ready in microseconds. */
static void take_pages(struct deep_stacks *deep)
{
	uint64_t head = __atomic_load_n((const uint64_t *)deep->produced, __ATOMIC_ACQUIRE);

	for (uint64_t tail = *deep->consumed; tail < head;) {
		const uint8_t *record = deep->produced + PAGE + tail % RING_BYTES;
		const struct stack_page *page = (const void *)(record + BPF_RINGBUF_HDR_SZ);

		if (__atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE) &
		    BPF_RINGBUF_BUSY_BIT)
			continue;
		take_page(deep, page);
		tail += BPF_RINGBUF_HDR_SZ + sizeof(*page);
		__atomic_store_n(deep->consumed, tail, __ATOMIC_RELEASE);
	}
}

static uint64_t time_apart(const struct rest *rest, uint64_t time)
{
	return rest->time > time ? rest->time - time : time - rest->time;
}

/* The rest that was copied for a sample, which the caller frees; or NULL. Earlier ones go. */
static struct rest *find_rest(struct deep_stacks *deep, const struct record *record)
{
	GQueue *queue = waiting_on(deep, record->cpu);
	struct rest *first, *second;

	while ((first = g_queue_peek_head(queue)) && first->time < record->time + SAME_MOMENT) {
		second = g_queue_peek_nth(queue, 1);
		g_queue_pop_head(queue);
		if (time_apart(first, record->time) < SAME_MOMENT &&
		    (!second ||
		     time_apart(first, record->time) <= time_apart(second, record->time)))
			return first;
		rest_free(first);
	}
	return NULL;
}

void deep_stacks_extend(struct deep_stacks *deep, struct record *record)
{
	struct sample_record *sample = &record->sample;

	if (!sample->user_registers || !sample->stack_size)
		return;

	uint64_t sp = sample->user_registers[X86_SP];

	if (sample->stack_size <= SHALLOW) {
		learn_end(deep, record->tid, sp + sample->stack_size);
		return;
	}
	take_pages(deep);
	rest_free(deep->in_use);

	struct rest *rest = deep->in_use = find_rest(deep, record);
	size_t overlap = rest ? rest->address - sp : 0;

	if (!rest || rest->sp != sp || rest->bytes->len <= sample->stack_size ||
	    memcmp(rest->bytes->data + overlap, sample->stack + overlap,
		   sample->stack_size - overlap))
		return;
	memcpy(rest->bytes->data, sample->stack, overlap);
	sample->stack = rest->bytes->data;
	sample->stack_size = rest->bytes->len;
}
