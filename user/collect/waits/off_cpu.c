#include "collect/waits/off_cpu.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/waits/stacks.h"
#include "collect/waits/thread_state.h"
#include "collect/waits/wakes.h"

#define LOOK_INTERVAL (20 * MILLISECOND)

struct off_cpu {
	struct source source;
	struct reducer *reducer;
	/* Each has rings of its own, so that a flood of large stacks cannot cost any times. */
	struct perf_set switches;
	struct wait_stacks stacks;
	struct wakes wakes;
	bool enabled;
	uint64_t next_look;
};

static void take_switch(void *context, struct perf_event_header header, bool known,
			struct perf_decoded *decoded, struct cursor body)
{
	const struct off_cpu *off_cpu = context;
	struct record *record = &decoded->record;

	if ((header.type != PERF_RECORD_SWITCH && header.type != PERF_RECORD_SWITCH_CPU_WIDE) ||
	    !record->tid)
		return;
	record->type =
		header.misc & PERF_RECORD_MISC_SWITCH_OUT ? RECORD_SWITCH_OUT : RECORD_SWITCH_IN;
	if (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
		record->sample.flags = SAMPLE_PREEMPTED;
	reducer_add(off_cpu->reducer, record);
}

static void look_at_threads(struct off_cpu *off_cpu)
{
	reducer_list_unseen_waits(off_cpu->reducer, thread_look);
	off_cpu->next_look = clock_now() + LOOK_INTERVAL / 2;
}

static void off_cpu_drain(struct source *source, struct collection *collection)
{
	struct off_cpu *off_cpu = (void *)source;

	if (off_cpu->enabled && clock_now() >= off_cpu->next_look)
		look_at_threads(off_cpu);
	wait_stacks_drain(&off_cpu->stacks, collection);
	perf_set_drain(&off_cpu->switches, collection, take_switch, off_cpu);
	wakes_drain(&off_cpu->wakes, collection);
}

/* The time observed lies within the time for which the events are on. */
static bool off_cpu_enable(struct source *source, bool on, GError **error)
{
	struct off_cpu *off_cpu = (void *)source;

	off_cpu->enabled = on;
	if (!on)
		reducer_add(off_cpu->reducer, &(struct record){ clock_now(), RECORD_WAITS_END });
	perf_set_enable(&off_cpu->switches, on);
	perf_set_enable(&off_cpu->stacks.set, on);
	perf_set_enable(&off_cpu->wakes.set, on);
	if (on) {
		reducer_add(off_cpu->reducer, &(struct record){ clock_now(), RECORD_WAITS_BEGIN });
		reducer_flush(off_cpu->reducer, 0); /* the threads that were there before */
		look_at_threads(off_cpu);
	}
	return true;
}

static uint64_t count_lost(struct perf_set *set)
{
	uint64_t lost = 0;

	perf_set_read(set, 0);
	for_each(ring, &set->rings)
		lost += ring->lost;
	return lost;
}

static void off_cpu_finish(struct source *source, struct collection *collection)
{
	struct off_cpu *off_cpu = (void *)source;
	uint64_t stacks = count_lost(&off_cpu->stacks.set);
	uint64_t times = count_lost(&off_cpu->switches) + count_lost(&off_cpu->wakes.set);

	fact_set_number(collection->recording, "lost_wait_stacks", stacks);
	fact_set_number(collection->recording, "lost_switches", times);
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

static const struct source_ops off_cpu_ops = { off_cpu_enable, off_cpu_drain, off_cpu_finish,
					       off_cpu_close };

/* `ring_size` is for a small machine with root's right to lock memory. */
static bool open_set(struct perf_set *set, struct collection *collection, uint64_t ring_size)
{
	struct cpus online;

	cpus_online(&online);
	ring_size /= collection->rights.per_cpu ? CLAMP(cpus_count(&online) / 8, 1, 8) : 32;
	set->ring_size = collection->plan->buffer_size ?: ring_size;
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
	if (!open_set(&off_cpu->switches, collection, 4 << 20))
		return false;
	if (!collection->rights.kernel)
		return true;
	wait_stacks_request(&off_cpu->stacks, collection);
	if (!open_set(&off_cpu->stacks.set, collection,
		      collection->plan->stacks == STACKS_FP ? 8 << 20 : 64 << 20))
		return false;
	off_cpu->stacks.deep = deep_stacks_open(&off_cpu->stacks.set, collection);
	return true;
}

/* Returns why not, or NULL. */
static const char *open_wakes(struct wakes *wakes, struct collection *collection)
{
	const char *why_not = wakes_request(wakes, collection);

	if (why_not || open_set(&wakes->set, collection, 8 << 20))
		return why_not;
	wakes_close(wakes);
	return "the kernel refuses the tracepoints that show them";
}

struct source *off_cpu_open(struct collection *collection, GError **error)
{
	if (!collection->plan->off_cpu)
		return NULL;

	struct off_cpu *off_cpu = g_new(struct off_cpu, 1);

	*off_cpu = (struct off_cpu){ { &off_cpu_ops, .interval = LOOK_INTERVAL },
				     collection->reducer };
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
