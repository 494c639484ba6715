#include "base/table.h"
#include "formats/jitdump.h"
#include "resolve/jit/announcement.h"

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
		struct occupant key = { all->code.items[reader->indexed].address };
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

static void read_function(struct reader *reader, struct cursor *record)
{
	const char *name = cursor_string(record);
	const char *file = cursor_string(record);

	array_push(&reader->all->functions, (struct announced_function){ name, file });
}

static void read_record(struct reader *reader, uint32_t type, struct cursor *record, uint64_t time)
{
	if (type == JITDUMP_LOAD)
		read_load(reader, record, time);
	else if (type == JITDUMP_MOVE)
		read_move(reader, record, time);
	else if (type == JITDUMP_LINES)
		reader->next.lines = span_of(record);
	else if (type == JITDUMP_FRAMES)
		reader->next.frames = span_of(record);
	else if (type == JITDUMP_FUNCTION)
		read_function(reader, record);
}

enum jitdump_state jitdump_parse(struct announcements *all, const void *bytes, size_t size)
{
	struct cursor file = cursor_over(bytes, size);
	struct reader reader = { all, .first_function = all->functions.count,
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
