/* A perf.data's samples, and the event types that its events become. */
#include <inttypes.h>

#include "base/clock.h"
#include "events/event.h"
#include "import/import.h"

static struct event event_of(const struct imported_event *imported)
{
	return (struct event){ .perf_type = imported->stream.attr.type,
			       .perf_config = imported->stream.attr.config };
}

static bool is_timer(const struct imported_event *imported)
{
	struct event event = event_of(imported);

	return event_is_timer(&event);
}

/* A lone timer goes by our own name for it, so that it compares with our recordings. */
static char *name_of(const struct perf_import *import, const struct imported_event *event)
{
	const struct perf_event_attr *attr = &event->stream.attr;
	unsigned timers = 0;

	if (!is_timer(event))
		return g_strdup(event->name)
			       ?: g_strdup_printf("type %u config 0x%" PRIx64, attr->type,
						  (uint64_t)attr->config);
	for_each(other, &import->events)
		timers += is_timer(other);
	return g_strconcat(timers > 1 && attr->config == PERF_COUNT_SW_TASK_CLOCK ? "task-clock"
										  : "cpu-clock",
			   attr->exclude_kernel ? ":u"
			   : attr->exclude_user ? ":k"
						: "",
			   NULL);
}

/* Two events of one name are two event types, or their total would double. */
static uint32_t distinct_name(struct perf_import *import, struct imported_event *event)
{
	g_autofree char *name = name_of(import, event);
	unsigned earlier = 0;

	event->shown_as = recording_string(import->recording, name);
	for_each(other, &import->events)
		earlier += other != event && other->shown_as == event->shown_as;

	g_autofree char *numbered = g_strdup_printf("%s#%u", name, earlier + 1);

	return earlier ? recording_string(import->recording, numbered) : event->shown_as;
}

/* A member of a group that its leader samples has no period, and skids as the leader does. */
static enum event_cause cause_of(const struct perf_import *import,
				 const struct imported_event *imported)
{
	while (imported > import->events.items && !imported->stream.attr.sample_period &&
	       imported->stream.attr.read_format & PERF_FORMAT_GROUP)
		imported--;

	struct event event = event_of(imported);
	g_autofree char *name = g_ascii_strdown(imported->name ?: "", -1);

	if (event_is_timer(&event))
		return CAUSE_TIME;
	return event_is_hardware(&event) ? event_cause_by_name(name) : CAUSE_EXACT;
}

static void add_event_type(struct perf_import *import, struct imported_event *event)
{
	struct recording *recording = import->recording;
	struct event_type event_type = { .name = distinct_name(import, event),
					 .unit = is_timer(event) ? UNIT_NANOSECONDS : UNIT_EVENTS,
					 .kind = KIND_SAMPLED,
					 .cause = cause_of(import, event) };

	if (!is_timer(event) || recording->event_types.count == 1)
		recording->info.source = is_timer(event) ? RUN_TIMER : RUN_PERF;
	event->stream.event_type = table_intern(&recording->event_types, event_type);
}

/* Reports rank by the first event type: the first event given, whichever fired first. */
static void add_event_types(struct perf_import *import)
{
	for_each(event, &import->events) {
		const struct perf_event_attr *attr = &event->stream.attr;
		bool is_dummy =
			attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_DUMMY;
		bool may_be_tracer = import->has_tracer && attr->type >= PERF_TYPE_MAX;

		if (!is_dummy && !may_be_tracer)
			add_event_type(import, event);
	}
}

static void note_fields(struct recording *recording, struct imported_event *event)
{
	struct perf_event_attr *attr = &event->stream.attr;
	uint64_t type = attr->sample_type;

	if (type & PERF_SAMPLE_CALLCHAIN)
		recording->info.stacks = type & PERF_SAMPLE_STACK_USER ? STACKS_DWARF : STACKS_FP;
	if (!(type & PERF_SAMPLE_CPU))
		recording->info.no_cpu = true;
	if (!(type & PERF_SAMPLE_TIME)) {
		recording->info.no_time = true;
		note_add(
			recording, "fields",
			"The samples have no times, so some may be matched with the wrong mappings. Record with `perf record -T`.");
	}
	if (!(type & PERF_SAMPLE_TID)) {
		recording->info.no_tid = true;
		note_add(
			recording, "fields",
			"The samples do not say which process ran, so user code has no names. Record with PERF_SAMPLE_TID.");
	}
	if (type & (PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ) || !attr->freq)
		return;
	/* The kernel turns a timer's frequency into a period once and for all. */
	if (is_timer(event)) {
		attr->freq = false;
		attr->sample_period = SECOND / MAX(attr->sample_freq, 1);
		return;
	}
	note_add(
		recording, "fields",
		"The samples of %s have no periods, so its figures count samples, not events. Record with `perf record -P`.",
		recording_text(recording, event->shown_as));
}

void perf_import_begin_event(struct perf_import *import, struct imported_event *event)
{
	if (import->recording->event_types.count == 1)
		add_event_types(import);
	if (!event->stream.event_type)
		add_event_type(import, event);
	note_fields(import->recording, event);
	event->begun = true;
	if (!(event->stream.attr.sample_type & PERF_SAMPLE_TID))
		reducer_add(import->reducer,
			    &(struct record){ .type = RECORD_RENAME, .name = "[unknown]" });
}

static void widen_kernel_addresses(struct perf_decoded *decoded)
{
	struct sample_record *sample = &decoded->record.sample;

	sample->ip = widen_kernel_address(sample->ip);
	for (uint32_t i = 0; i < sample->kernel_depth; i++)
		decoded->chain.items[i] = widen_kernel_address(decoded->chain.items[i]);
}

/* Each event that was read gets a sample, which weighs what it has counted since the last. */
static void add_count(struct perf_import *import, uint64_t id, uint64_t value)
{
	struct imported_event *event = perf_import_find(import, id);
	struct record record = import->decoded.record;

	if (!event || !event->stream.event_type)
		return;

	/* An inherited event is read for each thread apart. */
	struct last_count key = { .id = id, .tid = event->stream.attr.inherit ? record.tid : 0 };
	uint32_t row = table_intern_key(&import->counts, &key, offsetof(struct last_count, value));
	uint64_t *last = &import->counts.items[row].value;

	record.sample.event_type = event->stream.event_type;
	record.sample.weight = value < *last ? value : value - *last;
	*last = value;
	if (record.sample.weight)
		reducer_add(import->reducer, &record);
}

static void add_counts(struct perf_import *import, uint64_t format, struct cursor counts)
{
	size_t times = __builtin_popcountll(
		format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
	uint64_t first = cursor_u64(&counts);

	cursor_take_items(&counts, times, sizeof(uint64_t));
	if (!(format & PERF_FORMAT_GROUP)) {
		add_count(import, cursor_u64(&counts), first);
		return;
	}
	while (cursor_left(&counts)) {
		uint64_t value = cursor_u64(&counts);

		add_count(import, cursor_u64(&counts), value);
		cursor_take(&counts, format & PERF_FORMAT_LOST ? sizeof(uint64_t) : 0);
	}
}

/* The top word still tells skid correction who called. */
static void drop_stack(struct sample_record *sample)
{
	sample->chain = NULL;
	sample->kernel_depth = sample->user_depth = 0;
	sample->stack_size = MIN(sample->stack_size, sizeof(uint64_t));
	sample->flags &= ~SAMPLE_STACK_WANTED;
}

void perf_import_sample(struct perf_import *import, const struct imported_event *event,
			uint16_t misc)
{
	const struct perf_event_attr *attr = &event->stream.attr;

	if (!import->keeps_stacks)
		drop_stack(&import->decoded.record.sample);
	if (import->kernel_is_32_bit &&
	    (misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
		widen_kernel_addresses(&import->decoded);
	if (attr->sample_type & PERF_SAMPLE_READ && attr->read_format & PERF_FORMAT_ID)
		add_counts(import, attr->read_format, import->decoded.counts);
	else
		reducer_add(import->reducer, &import->decoded.record);
}
