#include "resolve/jit/announcement.h"

#include "base/table.h"
#include "formats/jitdump.h"

enum { MOST_NAME_BYTES = 8192, WRITE_BUFFER_BYTES = 4096 };

void announce(struct announcements *all, struct announcement code, uint64_t size)
{
	if (!size || size > UINT32_MAX || code.address > JIT_ADDRESS_LIMIT - size ||
	    !code.name.size)
		return;
	code.size = size;
	code.order = all->code.count;
	code.name.size = MIN(code.name.size, MOST_NAME_BYTES);
	code.is_reserve = span_begins(code.name, "stub ReportStubBlock");
	array_push(&all->code, code);
}

void announcements_free(struct announcements *all)
{
	array_free(&all->code);
	array_free(&all->functions);
}

static int peek(const struct cursor *line)
{
	return cursor_left(line) ? *line->at : 0;
}

static bool skip_blanks(struct cursor *line)
{
	const uint8_t *start = line->at;

	while (peek(line) == ' ' || peek(line) == '\t')
		cursor_u8(line);
	return line->at > start;
}

/* A hexadecimal number, with or without 0x, and the blanks that must follow it. */
static bool read_field(struct cursor *line, uint64_t *value)
{
	unsigned digits = 0;

	if (span_begins(span_of(line), "0x") || span_begins(span_of(line), "0X"))
		cursor_take(line, 2);
	for (*value = 0; g_ascii_isxdigit(peek(line)); digits++)
		*value = *value << 4 | g_ascii_xdigit_value(cursor_u8(line));
	return digits && digits <= 16 && skip_blanks(line);
}

void perf_map_parse(struct announcements *all, const void *bytes, size_t size, uint64_t time)
{
	struct cursor file = cursor_over(bytes, size);

	while (cursor_left(&file)) {
		const uint8_t *end = memchr(file.at, '\n', cursor_left(&file));

		/* Its writer has more in a buffer, and half a name is a wrong name. */
		if (!end && size % WRITE_BUFFER_BYTES == 0)
			break;

		struct cursor line = cursor_split(&file, (end ? end + 1 : file.end) - file.at);
		struct announcement code = { .time = time };
		uint64_t code_size;

		while (cursor_left(&line) && g_ascii_isspace(line.end[-1]))
			line.end--;
		skip_blanks(&line);
		if (!read_field(&line, &code.address) || !read_field(&line, &code_size))
			continue;
		code.name = span_of(&line);
		announce(all, code, code_size);
	}
}

struct occupant {
	uint64_t address; /* the key */
	uint64_t row;
};

struct reader {
	struct announcements *all;
	struct announcement next; /* gathers what comes ahead of its load */
	uint32_t first_function;

	/* Who is at each address, up to row `indexed`. Few files have moves, so it is lazy. */
	TABLE(struct occupant) occupants;
	uint32_t indexed;
};

static void read_load(struct reader *reader, struct cursor *record, uint64_t time)
{
	struct announcement code = reader->next;
	struct cursor lines = span_cursor(code.lines);
	struct jitdump_load load;

	reader->next = (struct announcement){ 0 };
	cursor_copy(record, &load, sizeof(load));
	code.name.bytes = cursor_string(record);
	code.name.size = strlen(code.name.bytes);
	if (record->overrun)
		return;
	/* The code ends the record, except that some writers pad after it. */
	code.code = cursor_take(record, load.size);
	code.address = load.address;
	code.time = time;
	code.first_function = reader->first_function;
	if (cursor_u64(&lines) != load.address)
		code.lines = (struct span){ 0 };
	announce(reader->all, code, load.size);
}

static void read_move(struct reader *reader, struct cursor *record, uint64_t time)
{
	struct announcements *all = reader->all;
	struct jitdump_move move;

	if (!cursor_copy(record, &move, sizeof(move)))
		return;
	for (; reader->indexed < all->code.count; reader->indexed++) {
		struct occupant key = { .address = all->code.items[reader->indexed].address };
		uint32_t at = table_intern_key(&reader->occupants, &key, sizeof(key.address));

		reader->occupants.items[at].row = reader->indexed;
	}

	uint32_t at = table_find_key(&reader->occupants, &move.old_address, sizeof(uint64_t));

	if (at == TABLE_ABSENT)
		return;

	struct announcement code = all->code.items[reader->occupants.items[at].row];

	code.address = move.new_address;
	code.time = time;
	announce(all, code, code.size);
}

static void read_record(struct reader *reader, uint32_t type, struct cursor *record, uint64_t time)
{
	if (type == JITDUMP_LOAD) {
		read_load(reader, record, time);
	} else if (type == JITDUMP_MOVE) {
		read_move(reader, record, time);
	} else if (type == JITDUMP_LINES) {
		reader->next.lines = span_of(record);
	} else if (type == JITDUMP_FRAMES) {
		reader->next.frames = span_of(record);
	} else if (type == JITDUMP_FUNCTION) {
		struct announced_function function = { .name = cursor_string(record) };

		function.file = cursor_string(record);
		array_push(&reader->all->functions, function);
	}
}

enum jitdump_state jitdump_parse(struct announcements *all, const void *bytes, size_t size)
{
	struct cursor file = cursor_over(bytes, size);
	struct reader reader = { .all = all,
				 .first_function = all->functions.count,
				 .indexed = all->code.count };
	struct jitdump_header header;
	struct jitdump_record head;
	struct cursor record;

	if (!cursor_copy(&file, &header, sizeof(header)))
		return JITDUMP_TORN;
	if (!jitdump_header_is_sound(&header))
		return JITDUMP_UNREADABLE;
	cursor_seek(&file, header.size);
	while (jitdump_next(&file, &head, &record))
		read_record(&reader, head.type, &record,
			    header.flags & JITDUMP_CYCLE_COUNTER ? 0 : head.time);
	table_free(&reader.occupants);
	return file.overrun ? JITDUMP_TORN : JITDUMP_WHOLE;
}
