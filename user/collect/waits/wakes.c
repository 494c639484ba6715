#include "collect/waits/wakes.h"

#include "collect/procfs.h"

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

static void take(void *context, struct perf_decoded *decoded)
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
	reducer_add(wakes->reducer, record);
}

void wakes_drain(struct wakes *wakes, struct collection *collection)
{
	if (wakes->set.streams.count)
		perf_set_drain(&wakes->set, collection, take, wakes);
}

/* Any thread or interrupt may be the waker, so all CPUs are watched. */
const char *wakes_request(struct wakes *wakes, const struct collection *collection)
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
	wakes->reducer = collection->reducer;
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

void wakes_close(struct wakes *wakes)
{
	perf_set_close(&wakes->set);
	array_free(&wakes->by_cpu);
}
