/*
 * A probe on a function's first instruction finds the return address on top of the stack. The
 * events are per CPU: the kernel takes a probe tied to threads out of a process when a relative
 * that shared its events exits, and calls would go missing unnoticed.
 */
#include "collect/calls/counter.h"

#include "base/clock.h"
#include "base/text.h"
#include "collect/calls/uprobes.h"
#include "collect/perf/set.h"
#include "store/call_counts.h"

/* Calls that are alike are summed over this long, which is how well their time is known. */
#define SUMMING_TIME (10 * MILLISECOND)

enum { RING_BYTES = 16 << 20 };

struct call_sum {
	uint64_t chain[2]; /* the function, and where it will return to */
	uint32_t pid, tid;
	uint64_t time, count;
	uint32_t cpu;
};

struct call_counter {
	struct source source;
	struct collection *collection;
	struct uprobes probes;
	struct perf_set set;
	TABLE(struct call_sum) sums;
};

static void hand_over(struct call_counter *counter)
{
	for_each(sum, &counter->sums) {
		struct record record = { sum->time, RECORD_SAMPLE, sum->cpu, sum->pid, sum->tid };

		record.sample = (struct sample_record){
			.ip = sum->chain[0],
			.weight = sum->count,
			.event_type = counter->set.streams.items[0].event_type,
			.flags = SAMPLE_EXACT | SAMPLE_UNWOUND | SAMPLE_USER_CHAIN_CUT,
			.user_depth = sum->chain[1] ? 2 : 1,
			.chain = sum->chain,
		};
		reducer_add(counter->collection->reducer, &record);
	}
	table_free(&counter->sums);
}

static void take(void *context, struct perf_decoded *decoded)
{
	struct call_counter *counter = context;
	const struct record *record = &decoded->record;

	if (!decoded->known || record->type != RECORD_SAMPLE)
		return;
	if (counter->sums.count && (record->cpu != counter->sums.items[0].cpu ||
				    record->time - counter->sums.items[0].time > SUMMING_TIME))
		hand_over(counter);

	struct cursor top = cursor_over(record->sample.stack, record->sample.stack_size);
	struct call_sum call = { { record->sample.ip, cursor_u64(&top) },
				 record->pid,
				 record->tid,
				 record->time,
				 .cpu = record->cpu };
	uint32_t row = table_intern_key(&counter->sums, &call, offsetof(struct call_sum, time));

	counter->sums.items[row].count++;
}

static void counter_drain(struct source *source, struct collection *collection)
{
	struct call_counter *counter = (void *)source;

	perf_set_drain(&counter->set, collection, take, counter);
	hand_over(counter);
}

static bool counter_enable(struct source *source, bool on, GError **error)
{
	perf_set_enable(&((struct call_counter *)source)->set, on);
	return true;
}

static void counter_finish(struct source *source, struct collection *collection)
{
	struct call_counter *counter = (void *)source;
	uint64_t trapped = 0, lost = 0;

	perf_set_read(&counter->set, 0);
	for_each(ring, &counter->set.rings) {
		trapped += ring->samples + ring->lost;
		lost += ring->lost;
	}
	note_add(
		collection->recording, "calls",
		"Counting calls of %u function%s trapped into the kernel %s times, which costs from under 1 microsecond each on bare metal to 15 in a virtual machine; the times here include that. sepctl report --calls shows the counts.",
		counter->probes.count, counter->probes.count == 1 ? "" : "s",
		text_count(trapped).text);
	if (!lost)
		return;
	collection->recording->info.lost_calls = lost;
	note_add(
		collection->recording, "calls",
		"%s calls were lost to full buffers, so the counts are too low. Raise --buffer-size, or count fewer functions.",
		text_count(lost).text);
}

static void counter_close(struct source *source)
{
	struct call_counter *counter = (void *)source;

	perf_set_close(&counter->set);
	uprobes_close(&counter->probes);
	table_free(&counter->sums);
	g_free(counter);
}

static bool open_events(struct call_counter *counter, GError **error)
{
	struct recording *recording = counter->collection->recording;
	struct event_type event_type = { recording_string(recording, EXACT_CALLS), UNIT_EVENTS,
					 KIND_CALLS, CAUSE_EXACT };
	struct perf_stream stream = { perf_attributes(PERF_TYPE_TRACEPOINT,
						      uprobes_tracepoint(&counter->probes)),
				      table_intern(&recording->event_types, event_type) };

	stream.attr.sample_period = 1;
	stream.attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_STACK_USER;
	stream.attr.sample_stack_user = sizeof(uint64_t);
	array_push(&counter->set.streams, stream);
	counter->set.ring_size = counter->collection->plan->buffer_size ?: RING_BYTES;
	return perf_set_open(&counter->set, counter->collection) ||
	       fail_errno(error, "cannot switch on the probes that count calls");
}

struct source *call_counter_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .enable = counter_enable,
					       .drain = counter_drain,
					       .finish = counter_finish,
					       .close = counter_close };

	if (!collection->plan->counted_functions)
		return NULL;

	struct call_counter *counter = g_new(struct call_counter, 1);

	*counter = (struct call_counter){ .source.ops = &ops, .collection = collection };
	if (uprobes_open(&counter->probes, collection, error) && open_events(counter, error))
		return &counter->source;
	counter_close(&counter->source);
	return NULL;
}
