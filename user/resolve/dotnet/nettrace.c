#include "resolve/dotnet/nettrace.h"

enum { NETTRACE_VERSION = 4, TAG_BEGIN = 5, TAG_END = 6, TRACE_OBJECT_BYTES = 48 };
enum { METHOD_JITTED = 1 << 3 };

/* Which fields an event's header has. The others are as in the event before. */
enum {
	HAS_DESCRIPTION = 1 << 0,
	HAS_CAPTURE = 1 << 1,
	HAS_THREAD = 1 << 2,
	HAS_STACK = 1 << 3,
	HAS_ACTIVITY = 1 << 4,
	HAS_RELATED_ACTIVITY = 1 << 5,
	HAS_SIZE = 1 << 7,
};

enum trace_event_kind { EVENT_OTHER, EVENT_METHOD, EVENT_IL_MAP, EVENT_MODULE };

static const struct {
	const char *provider;
	uint32_t id;
	enum trace_event_kind kind;
} known_events[] = {
	{ "Microsoft-Windows-DotNETRuntime", 143, EVENT_METHOD },
	{ "Microsoft-Windows-DotNETRuntime", 190, EVENT_IL_MAP },
	{ "Microsoft-Windows-DotNETRuntime", 152, EVENT_MODULE },
	{ "Microsoft-Windows-DotNETRuntimeRundown", 144, EVENT_METHOD },
	{ "Microsoft-Windows-DotNETRuntimeRundown", 150, EVENT_IL_MAP },
	{ "Microsoft-Windows-DotNETRuntimeRundown", 154, EVENT_MODULE },
};

struct description {
	uint32_t id; /* the key */
	uint32_t kind, version;
};

struct event {
	uint64_t description, time, size;
};

/* One body of a method. Its two events come in either order, and ids are used again. */
struct pairing {
	uint64_t method, version; /* the key */
	uint32_t row_plus_one; /* a method that waits for its map */
	struct span il_map; /* a map that waits for its method */
};

struct reader {
	struct nettrace *trace;
	TABLE(struct description) descriptions;
	TABLE(struct pairing) pairings;
};

static struct span read_text(struct cursor *payload)
{
	struct span text = { .bytes = payload->at };

	while (cursor_u16(payload))
		text.size += 2;
	return text;
}

char *nettrace_text(struct span text)
{
	g_autofree gunichar2 *aligned = g_memdup2(text.bytes, text.size);
	char *converted =
		aligned ? g_utf16_to_utf8(aligned, text.size / 2, NULL, NULL, NULL) : NULL;

	return converted ? converted : g_strdup("");
}

const char *nettrace_tier(const struct managed_method *method)
{
	static const char *const tiers[] = {
		NULL,
		"MinOptJitted",
		"Optimized",
		"QuickJitted",
		"OptimizedTier1",
		"OptimizedTier1OSR",
		"InstrumentedTier",
		"InstrumentedTierOptimized",
	};

	return tiers[method->flags >> 7 & 7];
}

static void read_description(struct reader *reader, struct cursor *payload)
{
	struct description description = { .id = cursor_u32(payload) };
	g_autofree char *provider = nettrace_text(read_text(payload));
	uint32_t id = cursor_u32(payload);

	read_text(payload); /* the event's name, which the runtime leaves empty */
	cursor_u64(payload); /* keywords */
	description.version = cursor_u32(payload);
	for (size_t i = 0; i < G_N_ELEMENTS(known_events); i++)
		if (known_events[i].id == id && !strcmp(known_events[i].provider, provider))
			description.kind = known_events[i].kind;
	if (description.kind && !payload->overrun)
		table_intern_key(&reader->descriptions, &description, sizeof(description.id));
}

static struct pairing *pairing_of(struct reader *reader, uint64_t method, uint64_t version)
{
	struct pairing key = { .method = method, .version = version };
	uint32_t row = table_intern_key(&reader->pairings, &key, 2 * sizeof(uint64_t));

	return &reader->pairings.items[row];
}

static void read_method(struct reader *reader, struct cursor *payload, uint32_t event_version,
			uint64_t time)
{
	struct managed_method method = { .time = time };
	uint64_t id = cursor_u64(payload);

	method.module = cursor_u64(payload);
	method.address = cursor_u64(payload);
	method.size = cursor_u32(payload);
	method.token = cursor_u32(payload);
	method.flags = cursor_u32(payload);
	method.type = read_text(payload);
	method.name = read_text(payload);
	method.signature = read_text(payload);
	cursor_u16(payload); /* the runtime's instance */

	uint64_t version = event_version >= 2 ? cursor_u64(payload) : 0;

	if (payload->overrun || !(method.flags & METHOD_JITTED))
		return;

	struct pairing *pairing = pairing_of(reader, id, version);

	method.il_map = pairing->il_map;
	array_push(&reader->trace->methods, method);
	pairing->row_plus_one = method.il_map.bytes ? 0 : reader->trace->methods.count;
	pairing->il_map = (struct span){ 0 };
}

static void read_il_map(struct reader *reader, struct cursor *payload)
{
	uint64_t id = cursor_u64(payload);
	uint64_t version = cursor_u64(payload);
	bool is_cold_part = cursor_u8(payload);
	struct cursor map = cursor_split(payload, 2 * sizeof(uint32_t) * cursor_u16(payload));

	if (payload->overrun || is_cold_part)
		return;

	struct pairing *pairing = pairing_of(reader, id, version);

	if (pairing->row_plus_one)
		reader->trace->methods.items[pairing->row_plus_one - 1].il_map = span_of(&map);
	else
		pairing->il_map = span_of(&map);
	pairing->row_plus_one = 0;
}

static void read_module(struct reader *reader, struct cursor *payload)
{
	struct managed_module module = { .id = cursor_u64(payload) };

	cursor_take(payload, 16); /* assembly, flags, spare */
	module.path = read_text(payload);
	read_text(payload); /* the native image's path */
	cursor_u16(payload);
	cursor_copy(payload, module.pdb_guid, GUID_BYTES);
	cursor_u32(payload); /* age */
	module.pdb_path = read_text(payload);
	if (payload->overrun)
		return;

	uint32_t row = table_intern_key(&reader->trace->modules, &module, sizeof(module.id));
	struct managed_module *known = &reader->trace->modules.items[row];

	/* Two modules had this id in turn: no lines are better than the other's. */
	if (memcmp(known->pdb_guid, module.pdb_guid, GUID_BYTES))
		*known = (struct managed_module){ .id = module.id };
}

static void read_event(struct reader *reader, const struct event *event, struct cursor *payload)
{
	uint32_t id = event->description;
	uint32_t row = table_find_key(&reader->descriptions, &id, sizeof(id));

	if (row == TABLE_ABSENT)
		return;

	const struct description *description = &reader->descriptions.items[row];

	if (description->kind == EVENT_METHOD)
		read_method(reader, payload, description->version, event->time);
	else if (description->kind == EVENT_IL_MAP)
		read_il_map(reader, payload);
	else
		read_module(reader, payload);
}

static void read_event_header(struct cursor *block, struct event *event)
{
	uint8_t has = cursor_u8(block);
	unsigned unused_numbers =
		(has & HAS_CAPTURE ? 3 : 0) + !!(has & HAS_THREAD) + !!(has & HAS_STACK);

	if (has & HAS_DESCRIPTION)
		event->description = cursor_varint(block);
	while (unused_numbers--)
		cursor_varint(block);
	event->time += cursor_varint(block);
	cursor_take(block, GUID_BYTES * (!!(has & HAS_ACTIVITY) + !!(has & HAS_RELATED_ACTIVITY)));
	if (has & HAS_SIZE)
		event->size = cursor_varint(block);
}

static void read_block(struct reader *reader, struct cursor *block, bool describes)
{
	uint16_t header_size = cursor_u16(block);
	bool compressed = cursor_u16(block) & 1;
	struct event event = { 0 };

	cursor_seek(block, header_size);
	while (compressed && cursor_left(block)) {
		read_event_header(block, &event);

		struct cursor payload = cursor_split(block, event.size);

		if (block->overrun)
			return;
		if (describes)
			read_description(reader, &payload);
		else
			read_event(reader, &event, &payload);
	}
}

/* False if the object is of a version that we do not know. */
static bool read_object(struct reader *reader, struct cursor *stream)
{
	cursor_take(stream, 2); /* the tags that open its type */

	uint32_t version = cursor_u32(stream);

	cursor_u32(stream); /* the oldest reader that can cope */

	struct cursor name = cursor_split(stream, cursor_u32(stream));
	struct span type = span_of(&name);

	cursor_u8(stream);
	if (span_begins(type, "Trace")) {
		cursor_take(stream, TRACE_OBJECT_BYTES);
		return version == NETTRACE_VERSION;
	}

	uint32_t size = cursor_u32(stream);

	cursor_take(stream, -cursor_offset(stream) % 4);

	struct cursor block = cursor_split(stream, size);

	if (span_begins(type, "MetadataBlock") || span_begins(type, "EventBlock"))
		read_block(reader, &block, span_begins(type, "MetadataBlock"));
	return true;
}

bool nettrace_parse(struct nettrace *trace, const void *bytes, size_t size)
{
	static const char signature[] = "Nettrace\x14\0\0\0!FastSerialization.1";
	struct cursor stream = cursor_over(bytes, size);
	const void *start = cursor_take(&stream, sizeof(signature) - 1);
	struct reader reader = { .trace = trace };
	bool known = !start || !memcmp(start, signature, sizeof(signature) - 1);

	while (known && cursor_u8(&stream) == TAG_BEGIN) {
		known = read_object(&reader, &stream);
		if (cursor_u8(&stream) != TAG_END)
			break;
	}
	table_free(&reader.descriptions);
	table_free(&reader.pairings);
	return known;
}

const struct managed_module *nettrace_module(struct nettrace *trace,
					     const struct managed_method *method)
{
	uint32_t row = table_find_key(&trace->modules, &method->module, sizeof(method->module));

	return row == TABLE_ABSENT ? NULL : &trace->modules.items[row];
}

void nettrace_free(struct nettrace *trace)
{
	array_free(&trace->methods);
	table_free(&trace->modules);
}
