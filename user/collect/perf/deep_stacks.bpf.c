/* The BPF program of deep_stacks.c. It runs at each sample, before the kernel writes that out. */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "collect/perf/deep_stacks_program.h"

/*
 * Each byte takes a nanosecond from a budget that all CPUs share, and which holds this many. So
 * copying stays within the quarter of a CPU that the kernel allows, and the collector keeps up.
 */
enum { BURST = 20000000 };
enum { WRITE_THE_SAMPLE = 1 };

/* libbpf finds where the running kernel keeps these members. */
#define RELOCATED __attribute__((preserve_access_index))

struct pt_regs {
	unsigned long ip, sp;
} RELOCATED;

struct mm_struct {
	unsigned long start_stack;
} RELOCATED;

struct thread_struct {
	unsigned long fsbase;
} RELOCATED;

struct task_struct {
	struct mm_struct *mm;
	struct thread_struct thread;
} RELOCATED;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, STACK_RING_BYTES);
} parts SEC(".maps");

const volatile int kernels_pages = KERNELS_PAGES; /* fewer where the rings are small */
uint64_t budget_spent_until;
char program_license[] SEC("license") = "GPL";

/*
 * The end of the stack that `sp` is in, or 0 if that is unknown or too far. The kernel knows where
 * a process's first stack ends. Thread libraries put a thread's control block, which points to
 * itself, right above its stack.
 */
static uint64_t find_end(const struct task_struct *task, uint64_t sp)
{
	const struct mm_struct *mm = task->mm;

	if (!mm)
		return 0;
	if (mm->start_stack - sp <= DEEPEST_STACK)
		return mm->start_stack;

	uint64_t ids = bpf_get_current_pid_tgid(), block = task->thread.fsbase, word;

	/* What lies below the first thread's control block is not its stack. */
	if (ids >> 32 == (uint32_t)ids || block - sp > DEEPEST_STACK)
		return 0;
	bpf_probe_read_user(&word, sizeof(word), (void *)block);
	return word == block ? block : 0;
}

/* The first page that the kernel will not copy. For most samples that is beyond `end`. */
static uint64_t skip_kernels_pages(uint64_t sp, uint64_t end)
{
	uint64_t page = sp & -STACK_PAGE, word;

	for (int i = 0; i < kernels_pages && page < end; i++, page += STACK_PAGE)
		if (bpf_probe_read_user(&word, sizeof(word), (void *)page))
			break;
	return page;
}

static bool announce(struct stack_part *part)
{
	bool filling = bpf_ringbuf_query(&parts, BPF_RB_AVAIL_DATA) >=
		       bpf_ringbuf_query(&parts, BPF_RB_RING_SIZE) / 8;

	part->time = bpf_ktime_get_ns();
	part->cpu = bpf_get_smp_processor_id();
	return !bpf_ringbuf_output(&parts, part, sizeof(*part),
				   filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static bool charge_budget(uint64_t now, uint64_t bytes)
{
	uint64_t until = budget_spent_until;

	if (until > now)
		return false;
	budget_spent_until = (until > now - BURST ? until : now - BURST) + bytes;
	return true;
}

/* A page that is absent reads as zeros. */
static void copy_pages(const struct stack_part *first)
{
	uint64_t page = first->address;

	for (int i = 0; i <= DEEPEST_STACK / STACK_PAGE && page < first->end; i++) {
		struct stack_part *part =
			bpf_ringbuf_reserve(&parts, sizeof(*part) + STACK_PAGE, 0);

		if (!part)
			return;
		bpf_probe_read_user(part + 1, STACK_PAGE, (void *)page);
		part->cpu = first->cpu;
		part->time = bpf_ktime_get_ns();
		bpf_ringbuf_submit(part, BPF_RB_NO_WAKEUP);
		page += STACK_PAGE;
	}
}

SEC("perf_event")
int sep_deep_stacks(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct pt_regs *user = (const struct pt_regs *)bpf_task_pt_regs(task);
	struct stack_part part = { .sp = user->sp, .ip = user->ip };

	part.end = find_end(task, part.sp);
	part.address = skip_kernels_pages(part.sp, part.end);
	if (part.address < part.end && announce(&part) &&
	    charge_budget(part.time, part.end - part.address))
		copy_pages(&part);
	return WRITE_THE_SAMPLE;
}
