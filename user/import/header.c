/* The parts of a perf.data that describe its events, its files and its machine. */
#include "base/text.h"
#include "import/import.h"

enum {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOST = 3,
	FEATURE_RELEASE = 4,
	FEATURE_ARCHITECTURE = 6,
	FEATURE_CPU = 8,
	FEATURE_CPUID = 9,
	FEATURE_COMMAND = 11,
	FEATURE_EVENTS = 12,
	FEATURE_DIRECTORY = 24,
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
		import->recording->info.other_clock = true;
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

	if (!body.overrun && !perf_is_from_guest(misc))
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
	import->recording->info.command = run_info_text(&import->recording->info, command->str);
}

static void read_architecture(struct perf_import *import, const char *name)
{
	if (text_matches("i?86", name))
		import->kernel_is_32_bit = true;
	else if (*name && g_str_is_ascii(name) && strcmp(name, "x86_64") != 0)
		import->other_architecture = g_intern_string(name);
}

static bool uses_ibs(const struct perf_import *import, const char *cpuid)
{
	bool precise = false;

	for_each(event, &import->events)
		precise |= event->stream.attr.precise_ip;
	return precise && g_str_has_prefix(cpuid, "AuthenticAMD");
}

void perf_import_feature(struct perf_import *import, uint64_t feature, struct cursor bytes)
{
	struct run_info *info = &import->recording->info;

	if (feature == FEATURE_BUILD_ID)
		read_build_ids(import, bytes);
	else if (feature == FEATURE_HOST)
		info->host = run_info_text(info, counted_string(&bytes));
	else if (feature == FEATURE_RELEASE)
		info->kernel = run_info_text(info, counted_string(&bytes));
	else if (feature == FEATURE_ARCHITECTURE)
		read_architecture(import, counted_string(&bytes));
	else if (feature == FEATURE_DIRECTORY)
		import->is_directory = true;
	else if (feature == FEATURE_CPU)
		info->cpu = run_info_text(info, counted_string(&bytes));
	else if (feature == FEATURE_CPUID)
		info->ibs = uses_ibs(import, counted_string(&bytes));
	else if (feature == FEATURE_COMMAND)
		read_command(import, bytes);
	else if (feature == FEATURE_EVENTS)
		read_event_names(import, bytes);
}
