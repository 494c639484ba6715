/* The parts of a perf.data that describe its events, its files and its machine. */
#include <inttypes.h>

#include "collect/perf_import.h"
#include "events/event.h"
#include "store/facts.h"

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOST = 3,
	FEATURE_RELEASE = 4,
	FEATURE_CPU = 8,
	FEATURE_COMMAND = 11,
	FEATURE_EVENTS = 12
};
enum { MOST_EVENTS = 4096 };

bool perf_import_event(struct perf_import *import, struct cursor attributes, struct cursor ids)
{
	struct imported_event event = { 0 };

	if (cursor_left(&attributes) < PERF_ATTR_SIZE_VER0 || ids.overrun ||
	    import->events.count == MOST_EVENTS)
		return false;
	cursor_copy(&attributes, &event.stream.attr,
		    MIN(cursor_left(&attributes), sizeof(event.stream.attr)));
	array_push(&import->events, event);
	if (!event.stream.attr.use_clockid || event.stream.attr.clockid != CLOCK_MONOTONIC)
		fact_set_number(import->recording, "other_clock", 1);
	while (cursor_left(&ids))
		g_hash_table_insert(import->events_by_id, GSIZE_TO_POINTER(cursor_u64(&ids)),
				    GUINT_TO_POINTER(import->events.count));
	return true;
}

struct imported_event *perf_import_find(struct perf_import *import, uint64_t id)
{
	uint32_t found =
		GPOINTER_TO_UINT(g_hash_table_lookup(import->events_by_id, GSIZE_TO_POINTER(id)));

	return found ? &import->events.items[found - 1] : NULL;
}

static const char *counted_string(struct cursor *bytes)
{
	struct cursor text = cursor_split(bytes, cursor_u32(bytes));

	return cursor_string(&text);
}

static void name_event(struct imported_event *event, const char *name)
{
	if (event && !event->name && *name)
		event->name = g_strdup(name);
}

static void read_event_names(struct perf_import *import, struct cursor bytes)
{
	uint32_t count = cursor_u32(&bytes), attribute_size = cursor_u32(&bytes);

	for (uint32_t i = 0; i < MIN(count, import->events.count); i++) {
		cursor_take(&bytes, attribute_size);

		uint32_t id_count = cursor_u32(&bytes);

		name_event(&import->events.items[i], counted_string(&bytes));
		cursor_take_items(&bytes, id_count, sizeof(uint64_t));
	}
}

void perf_import_event_update(struct perf_import *import, struct cursor body)
{
	enum { UPDATE_NAME = 2 };
	uint64_t what = cursor_u64(&body), id = cursor_u64(&body);

	if (what == UPDATE_NAME)
		name_event(perf_import_find(import, id), cursor_string(&body));
}

void perf_import_build_id(struct perf_import *import, uint16_t misc, struct cursor body)
{
	enum { HAS_SIZE = 1 << 15, ROOM = 20 };
	uint8_t id[ROOM];

	cursor_u32(&body);
	cursor_copy(&body, id, ROOM);

	uint8_t size = cursor_u32(&body);
	const char *path = cursor_string(&body);

	if (!body.overrun)
		g_hash_table_insert(import->build_ids, g_strdup(path),
				    g_bytes_new(id, misc & HAS_SIZE ? MIN(size, ROOM) : ROOM));
}

static void read_build_ids(struct perf_import *import, struct cursor bytes)
{
	struct perf_event_header header;

	while (cursor_copy(&bytes, &header, sizeof(header)))
		perf_import_build_id(import, header.misc,
				     cursor_split(&bytes, header.size - sizeof(header)));
}

static void read_command(struct perf_import *import, struct cursor bytes)
{
	g_autoptr(GString) command = g_string_new(NULL);
	bool past_options = false;

	for (uint32_t words = cursor_u32(&bytes); words-- && !bytes.overrun;) {
		const char *word = counted_string(&bytes);

		if (!past_options && !strcmp(word, "--")) {
			g_string_truncate(command, 0);
			past_options = true;
		} else {
			g_string_append(g_string_append(command, command->len ? " " : ""), word);
		}
	}
	fact_set_text(import->recording, "command", command->str);
}

void perf_import_feature(struct perf_import *import, uint64_t feature, struct cursor bytes)
{
	if (feature == FEATURE_BUILD_ID)
		read_build_ids(import, bytes);
	else if (feature == FEATURE_HOST)
		fact_set_text(import->recording, "host", counted_string(&bytes));
	else if (feature == FEATURE_RELEASE)
		fact_set_text(import->recording, "kernel", counted_string(&bytes));
	else if (feature == FEATURE_CPU)
		fact_set_text(import->recording, "cpu", counted_string(&bytes));
	else if (feature == FEATURE_COMMAND)
		read_command(import, bytes);
	else if (feature == FEATURE_EVENTS)
		read_event_names(import, bytes);
}

static enum event_cause cause_of(const struct event *event, const char *name)
{
	if (event_is_timer(event))
		return CAUSE_TIME;
	return event_is_hardware(event) ? event_cause_by_name(name) : CAUSE_EXACT;
}

uint32_t perf_import_measure(struct perf_import *import, const struct imported_event *imported)
{
	const struct perf_event_attr *attr = &imported->stream.attr;
	struct recording *recording = import->recording;
	struct event event = { .perf_type = attr->type, .perf_config = attr->config };
	bool timer = event_is_timer(&event);
	g_autofree char *name = timer ? g_strdup(attr->exclude_kernel ? "cpu-clock:u" : "cpu-clock")
				: imported->name
					? g_strdup(imported->name)
					: g_strdup_printf("type %u config 0x%" PRIx64, attr->type,
							  (uint64_t)attr->config);
	g_autofree char *lower = g_ascii_strdown(name, -1);
	struct measure measure = { recording_string(recording, name),
				   timer ? UNIT_NANOSECONDS : UNIT_EVENTS, MEASURE_SAMPLED,
				   cause_of(&event, lower) };

	if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		fact_set_text(recording, "stacks",
			      attr->sample_type & PERF_SAMPLE_STACK_USER ? "dwarf" : "fp");
	if (timer && recording->measures.count == 1)
		fact_set_text(recording, "source", "timer");
	else if (!timer)
		fact_set_text(recording, "source", "perf");
	return table_intern(&recording->measures, measure);
}
