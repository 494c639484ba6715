#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/perf/set.h"
#include "collect/procfs.h"
#include "collect/waits/stacks.h"
#include "system/cpus.h"
#include "system/file.h"
#include "system/rights.h"

enum wake_trace { TRACE_WAKING, TRACE_RAISE, TRACE_SOFTIRQ, TRACE_POLLED, WAKE_TRACES };

/* Each wake-up, and whether a thread or an interrupt made it. A zeroed one does nothing. */
struct wakes {
	struct perf_set set;
	uint64_t ids[WAKE_TRACES];
	uint32_t offsets[WAKE_TRACES]; /* of the field that matters in each one's records */
	ARRAY(struct delivery) by_cpu;
};

/* In the flags that all tracepoints share. */
enum { IN_HARD_INTERRUPT = 0x08 | 0x40, IN_SOFTIRQ = 0x10 };
enum { NET_RX_SOFTIRQ = 3 };

/*
 * A thread that sends over loopback or a veth raises the receiving softirq, and runs it before its
 * call returns. Whoever raised it is polled first, and devices that have joined the queue since
 * come after. So wake-ups from the softirq's start to the end of its first poll are the thread's.
 */
struct delivery {
	enum { NOT_RAISED, RAISED, POLLING } state;
	uint32_t sender; /* 0 if an interrupt raised it */
};

static struct delivery *delivery_on(struct wakes *wakes, uint32_t cpu)
{
	if (cpu >= wakes->by_cpu.count)
		array_resize(&wakes->by_cpu, cpu + 1);
	return &wakes->by_cpu.items[cpu];
}

static void follow_delivery(struct delivery *delivery, enum wake_trace trace, uint32_t softirq,
			    uint32_t thread, uint8_t flags)
{
	bool receives = trace != TRACE_POLLED && softirq == NET_RX_SOFTIRQ;

	if (trace == TRACE_RAISE) {
		if (receives && delivery->state == NOT_RAISED)
			*delivery = (struct delivery){
				.state = RAISED,
				.sender = flags & (IN_HARD_INTERRUPT | IN_SOFTIRQ) ? 0 : thread
			};
	} else if (receives && delivery->state == RAISED) {
		delivery->state = delivery->sender == thread ? POLLING : NOT_RAISED;
	} else if (delivery->state == POLLING) {
		delivery->state = NOT_RAISED;
	}
}

static void take_wake(void *context, struct perf_decoded *decoded)
{
	struct wakes *wakes = context;
	struct record *record = &decoded->record;
	struct delivery *delivery = delivery_on(wakes, record->cpu);
	enum wake_trace trace = TRACE_WAKING;

	if (!decoded->known || record->type != RECORD_SAMPLE) {
		delivery->state = NOT_RAISED; /* records may have been lost */
		return;
	}

	uint16_t id = cursor_u16(&decoded->raw);
	uint8_t flags = cursor_u8(&decoded->raw);

	while (trace < TRACE_POLLED && wakes->ids[trace] != id)
		trace++;
	cursor_seek(&decoded->raw, wakes->offsets[trace]);

	uint32_t field = cursor_u32(&decoded->raw);

	if (trace != TRACE_WAKING) {
		follow_delivery(delivery, trace, field, record->tid, flags);
		return;
	}
	record->type = RECORD_WAKE;
	record->wake.woken_tid = field;
	record->wake.by_interrupt =
		flags & IN_HARD_INTERRUPT || (flags & IN_SOFTIRQ && delivery->state != POLLING);
	reducer_add(wakes->set.collection->reducer, record);
}

/* Any thread or interrupt may be the waker, so all CPUs are watched. Returns why not, or NULL. */
static const char *wakes_request(struct wakes *wakes, const struct collection *collection)
{
	static const struct {
		const char *name, *field;
	} traces[WAKE_TRACES] = {
		[TRACE_WAKING] = { .name = "sched/sched_waking", .field = "pid" },
		[TRACE_RAISE] = { .name = "irq/softirq_raise", .field = "vec" },
		[TRACE_SOFTIRQ] = { .name = "irq/softirq_entry", .field = "vec" },
		[TRACE_POLLED] = { .name = "napi/napi_poll", .field = "work" },
	};

	if (!collection->rights.per_cpu)
		return "that needs root or CAP_PERFMON. Run under sudo";
	if (procfs_in_pid_namespace())
		return "the kernel gives them by their ids outside this container. Record from the host";
	for (enum wake_trace trace = 0; trace < WAKE_TRACES; trace++)
		if (!tracepoint_find(traces[trace].name, traces[trace].field, &wakes->ids[trace],
				     &wakes->offsets[trace]))
			return "tracefs cannot be read, nor mounted without CAP_SYS_ADMIN. Run under sudo, "
			       "or make /sys/kernel/tracing readable";
	for (enum wake_trace trace = 0; trace < WAKE_TRACES; trace++) {
		struct perf_event_attr attr =
			perf_attributes(PERF_TYPE_TRACEPOINT, wakes->ids[trace]);

		attr.sample_type |= PERF_SAMPLE_RAW;
		attr.sample_period = 1;
		array_push(&wakes->set.streams, (struct perf_stream){ .attr = attr });
	}
	return NULL;
}

static void wakes_close(struct wakes *wakes)
{
	perf_set_close(&wakes->set);
	array_free(&wakes->by_cpu);
}

#define LOOK_INTERVAL (20 * MILLISECOND)

struct off_cpu {
	struct source source;
	struct reducer *reducer;
	/* Each has rings of its own, so that a flood of large stacks cannot cost any times. */
	struct perf_set switches;
	struct wait_stacks stacks;
	struct wakes wakes;
	uint64_t next_look;
};

static void take_switch(void *reducer, struct perf_decoded *decoded)
{
	struct record *record = &decoded->record;

	if (!perf_is_switch(decoded->header) || !record->tid)
		return;
	record->type = decoded->header.misc & PERF_RECORD_MISC_SWITCH_OUT ? RECORD_SWITCH_OUT
									  : RECORD_SWITCH_IN;
	if (decoded->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
		record->sample.flags = SAMPLE_PREEMPTED;
	reducer_add(reducer, record);
}

enum { MOST_STACK_BYTES = 64 << 10 };

static const char *const system_calls[] = {
#include "system_calls.inc"
};

/* "NUMBER [SIX ARGUMENTS] SP IP", with -1 outside a system call; or "running". */
static bool read_call(struct record *record, uint64_t *registers)
{
	g_autofree char *text = file_text("/proc/%u/task/%u/syscall", record->pid, record->tid);
	g_auto(GStrv) fields = text ? g_strsplit(text, " ", -1) : NULL;
	unsigned count = fields ? g_strv_length(fields) : 0;

	if (count < 3)
		return false;
	registers[X86_SP] = strtoull(fields[count - 2], NULL, 16);
	registers[X86_IP] = strtoull(fields[count - 1], NULL, 16);

	uint64_t number = strtoull(fields[0], NULL, 10);

	/* A kernel thread has no user address, and a 32-bit program has other numbers. */
	if (registers[X86_SP] > UINT32_MAX && number < G_N_ELEMENTS(system_calls))
		record->name = system_calls[number];
	return registers[X86_IP];
}

static uint32_t read_stack(const struct record *record, uint64_t sp, uint8_t *stack)
{
	g_autofree char *path = g_strdup_printf("/proc/%u/task/%u/mem", record->pid, record->tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : pread(fd, stack, MOST_STACK_BYTES, sp);

	return MAX(got, 0);
}

/* For a wait whose beginning was not sampled: gives the reducer what /proc says of it. */
static void thread_look(struct reducer *reducer, uint32_t pid, uint32_t tid)
{
	AS_ROOT;
	struct record record = { .type = RECORD_WAIT_SEEN, .pid = pid, .tid = tid };
	struct sample_record *sample = &record.sample;
	uint64_t registers[X86_REGISTERS] = { 0 };
	uint8_t stack[MOST_STACK_BYTES];
	struct task_status status;

	sample->weight = clock_now();
	if (!procfs_read_status(pid, tid, &status))
		return;
	record.cpu = status.cpu;
	if (status.state == 'R') {
		sample->flags = SAMPLE_PREEMPTED;
	} else if (status.state == 'Z' || status.state == 'X') {
		sample->flags = SAMPLE_ZOMBIE;
	} else if (read_call(&record, registers)) {
		sample->ip = registers[X86_IP];
		sample->user_registers = registers;
		sample->stack = stack;
		sample->stack_size = read_stack(&record, registers[X86_SP], stack);
		sample->flags = SAMPLE_STACK_WANTED |
				(sample->stack_size == sizeof(stack) ? SAMPLE_USER_CHAIN_CUT : 0);
	}
	record.time = clock_now();
	reducer_add(reducer, &record);
}

static void look_at_threads(struct off_cpu *off_cpu)
{
	reducer_list_unseen_waits(off_cpu->reducer, thread_look);
	off_cpu->next_look = clock_now() + LOOK_INTERVAL / 2;
}

static void off_cpu_drain(struct source *source, struct collection *collection)
{
	struct off_cpu *off_cpu = (void *)source;

	if (off_cpu->switches.enabled && clock_now() >= off_cpu->next_look)
		look_at_threads(off_cpu);
	wait_stacks_drain(&off_cpu->stacks);
	perf_set_drain(&off_cpu->switches, take_switch, off_cpu->reducer);
	if (off_cpu->wakes.set.streams.count)
		perf_set_drain(&off_cpu->wakes.set, take_wake, &off_cpu->wakes);
}

/* The time observed lies within the time for which the events are on. */
static bool off_cpu_enable(struct source *source, bool on, GError **error)
{
	struct off_cpu *off_cpu = (void *)source;

	if (!on)
		reducer_add(off_cpu->reducer,
			    &(struct record){ .time = clock_now(), .type = RECORD_WAITS_END });
	perf_set_enable(&off_cpu->switches, on);
	perf_set_enable(&off_cpu->stacks.set, on);
	perf_set_enable(&off_cpu->wakes.set, on);
	if (on) {
		reducer_add(off_cpu->reducer,
			    &(struct record){ .time = clock_now(), .type = RECORD_WAITS_BEGIN });
		reducer_flush(off_cpu->reducer, 0); /* the threads that were there before */
		look_at_threads(off_cpu);
	}
	return true;
}

static uint64_t count_lost(struct perf_set *set)
{
	perf_set_read(set, 0);
	return perf_set_lost(set);
}

static void off_cpu_finish(struct source *source, struct collection *collection)
{
	struct off_cpu *off_cpu = (void *)source;
	uint64_t stacks = count_lost(&off_cpu->stacks.set);
	uint64_t times = count_lost(&off_cpu->switches) + count_lost(&off_cpu->wakes.set);

	collection->recording->info.lost_wait_stacks = stacks;
	collection->recording->info.lost_switches = times;
	if (off_cpu->stacks.lean_samples)
		note_add(
			collection->recording, "waits",
			"%s waits came so fast that their kernel frames were left out. Their system "
			"call is that of other waits with the same stack.",
			text_count(off_cpu->stacks.lean_samples).text);
	if (stacks)
		note_add(
			collection->recording, "lost",
			"%s waits have their time but no stack, because the collector fell behind. "
			"Use --stacks fp, or a larger --buffer-size.",
			text_count(stacks).text);
	if (times)
		note_add(collection->recording, "lost",
			 "%s switches and wake-ups were lost, so some time is given to the wrong "
			 "state. Use a larger --buffer-size.",
			 text_count(times).text);
}

static void off_cpu_close(struct source *source)
{
	struct off_cpu *off_cpu = (void *)source;

	perf_set_close(&off_cpu->switches);
	perf_set_close(&off_cpu->stacks.set);
	deep_stacks_free(off_cpu->stacks.deep);
	wakes_close(&off_cpu->wakes);
	g_free(off_cpu);
}

static const struct source_ops off_cpu_ops = { .enable = off_cpu_enable,
					       .drain = off_cpu_drain,
					       .finish = off_cpu_finish,
					       .close = off_cpu_close };

/* `ring_size` is for root, who may lock more memory. */
static bool open_set(struct perf_set *set, struct collection *collection, enum ring_use use,
		     uint64_t ring_size)
{
	set->use = use;
	set->ring_size = ring_size / (collection->rights.per_cpu ? 1 : 32);
	set->every_cpu = true;
	return perf_set_open(set, collection);
}

/* Tied to the threads, switches cost bystanders nothing, and none is missed for all that. */
static bool open_switches(struct off_cpu *off_cpu, struct collection *collection)
{
	struct perf_event_attr attr = perf_attributes(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);

	attr.context_switch = true;
	attr.exclude_kernel = !collection->rights.kernel;
	array_push(&off_cpu->switches.streams, (struct perf_stream){ attr });
	off_cpu->switches.per_thread = off_cpu->stacks.set.per_thread = !collection->system_wide;
	if (!open_set(&off_cpu->switches, collection, RING_SWITCHES, 4 << 20))
		return false;
	if (!collection->rights.kernel)
		return true;
	wait_stacks_request(&off_cpu->stacks, collection);
	if (!open_set(&off_cpu->stacks.set, collection, RING_WAIT_STACKS,
		      collection->plan->stacks == STACKS_FP ? 8 << 20 : 64 << 20))
		return false;
	off_cpu->stacks.deep = deep_stacks_open(&off_cpu->stacks.set);
	return true;
}

/* Returns why not, or NULL. */
static const char *open_wakes(struct wakes *wakes, struct collection *collection)
{
	const char *why_not = wakes_request(wakes, collection);

	if (why_not || open_set(&wakes->set, collection, RING_WAKES, 8 << 20))
		return why_not;
	wakes_close(wakes);
	return "the kernel refuses the tracepoints that show them";
}

struct source *off_cpu_open(struct collection *collection, GError **error)
{
	if (!collection->plan->off_cpu)
		return NULL;

	struct off_cpu *off_cpu = g_new(struct off_cpu, 1);

	*off_cpu = (struct off_cpu){ .source = { .ops = &off_cpu_ops, .interval = LOOK_INTERVAL },
				     .reducer = collection->reducer };
	if (!open_switches(off_cpu, collection)) {
		error_set_from_errno(error, "cannot follow context switches through perf_event");
		off_cpu_close(&off_cpu->source);
		return NULL;
	}

	const char *no_wakes = open_wakes(&off_cpu->wakes, collection);

	if (no_wakes)
		note_add(
			collection->recording, "rights",
			"Wake-ups were not seen, so waits have no waker, and the time from a wake-up "
			"to running counts as blocked: %s.",
			no_wakes);
	if (!collection->rights.kernel)
		note_add(
			collection->recording, "rights",
			"Only waits longer than about 40 ms have a stack and a system call: all need "
			"root, CAP_PERFMON or kernel.perf_event_paranoid=1. Run under sudo.");
	reducer_expect_waits(collection->reducer, !no_wakes);
	return &off_cpu->source;
}
