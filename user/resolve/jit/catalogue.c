#include "resolve/jit/catalogue.h"

#include "base/sort.h"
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

/* A location's version counts back from the newest, in 16 bits, and the last value means none. */
enum { MOST_VERSIONS = UINT16_MAX };

struct history {
	uint64_t address; /* the key */
	uint32_t first, count;
	bool is_guess;
};

static void add_jitdump(struct catalogue *catalogue, const struct side_file *file, bool timed,
			const void *bytes, size_t size)
{
	__auto_type code = &catalogue->all.code;
	uint32_t kept = code->count, first = kept;
	enum jitdump_state state = jitdump_parse(&catalogue->all, bytes, size);

	for (uint32_t i = first; i < code->count; i++) {
		struct announcement body = code->items[i];

		body.time = timed ? body.time : 0;
		body.order = kept;
		if (!body.time || body.time < file->until)
			code->items[kept++] = body;
	}
	code->count = kept;
	catalogue->has_unreadable_file |= state == JITDUMP_UNREADABLE;
	if (state == JITDUMP_TORN && kept > first)
		catalogue->torn_at = array_last(code)->time;
}

void catalogue_add(struct catalogue *catalogue, const struct side_file *file, bool timed)
{
	size_t size;
	const void *bytes = g_bytes_get_data(file->contents, &size);

	if (file->kind == SIDE_JITDUMP) {
		add_jitdump(catalogue, file, timed, bytes, size);
	} else if (file->kind == SIDE_NETTRACE) {
		catalogue->has_unreadable_file |= !nettrace_parse(&catalogue->trace, bytes, size);
	} else if (file->kind == SIDE_MEMORY) {
		catalogue->memory = (struct span){ .bytes = bytes, .size = size };
		catalogue->memory_time = file->time;
	} else if (file->time) {
		uint32_t first = catalogue->all.code.count;

		/* What is new in a snapshot came at some time after the one before. */
		perf_map_parse(&catalogue->all, bytes, size, catalogue->last_snapshot + 1);
		for (uint32_t i = first; i < catalogue->all.code.count; i++)
			catalogue->all.code.items[i].latest_time = file->time;
		catalogue->last_snapshot = file->time;
	} else {
		perf_map_parse(&catalogue->all, bytes, size, 0);
	}
}

static uint64_t work_out_reach(struct catalogue *catalogue, uint32_t low, uint32_t high)
{
	if (low >= high)
		return 0;

	uint32_t middle = low + (high - low) / 2;
	const struct announcement *body = &catalogue->all.code.items[middle];
	uint64_t before = work_out_reach(catalogue, low, middle);
	uint64_t after = work_out_reach(catalogue, middle + 1, high);

	return catalogue->reach[middle] = MAX(body->address + body->size, MAX(before, after));
}

void catalogue_seal(struct catalogue *catalogue)
{
	for_each(method, &catalogue->trace.methods)
		announce(&catalogue->all,
			 (struct announcement){ .address = method->address,
						.time = method->time,
						.name = method->name,
						.method = method,
						.name_is_utf16 = true },
			 method->size);
	array_sort_by_first(&catalogue->all.code);
	catalogue->reach = g_new(uint64_t, catalogue->all.code.count);
	work_out_reach(catalogue, 0, catalogue->all.code.count);
}

void catalogue_free(struct catalogue *catalogue)
{
	announcements_free(&catalogue->all);
	nettrace_free(&catalogue->trace);
	g_free(catalogue->reach);
	table_free(&catalogue->histories);
	array_free(&catalogue->versions);
	array_free(&catalogue->scratch);
}

struct search {
	uint64_t start, end;
	bool reserves;
};

/* Appends to `scratch` the rows from `low` up to `high` that overlap the range. */
static void gather(struct catalogue *catalogue, const struct search *search, uint32_t low,
		   uint32_t high)
{
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		const struct announcement *body = &catalogue->all.code.items[middle];

		if (catalogue->reach[middle] <= search->start)
			return;
		gather(catalogue, search, low, middle);
		if (body->address >= search->end)
			return;
		if (body->address + body->size > search->start &&
		    body->is_reserve == search->reserves)
			array_push(&catalogue->scratch, middle);
		low = middle + 1;
	}
}

static uint32_t find_overlaps(struct catalogue *catalogue, struct search search)
{
	catalogue->scratch.count = 0;
	gather(catalogue, &search, 0, catalogue->all.code.count);
	return catalogue->scratch.count;
}

static int oldest_first(const void *left, const void *right, void *bodies)
{
	const struct announcement *a = (struct announcement *)bodies + *(const uint32_t *)left;
	const struct announcement *b = (struct announcement *)bodies + *(const uint32_t *)right;

	return COMPARE(a->time, b->time) ?: COMPARE(a->order, b->order);
}

static bool have_same_name(const struct announcement *a, const struct announcement *b)
{
	if (a->name_is_utf16 == b->name_is_utf16)
		return a->name.size == b->name.size &&
		       !memcmp(a->name.bytes, b->name.bytes, a->name.size);
	if (b->name_is_utf16)
		return have_same_name(b, a);

	g_autofree char *method = nettrace_text(a->name);
	g_autofree char *wanted = g_strconcat("::", method, NULL);

	return memmem(b->name.bytes, b->name.size, wanted, strlen(wanted));
}

static bool is_same_code(const struct announcement *a, const struct announcement *b)
{
	return a->address == b->address && a->size == b->size && have_same_name(a, b) &&
	       (!a->code || !b->code || !memcmp(a->code, b->code, a->size));
}

static void absorb(struct announcement *body, const struct announcement *repeat)
{
	struct announcement merged =
		!body->code && (repeat->code || body->name_is_utf16) ? *repeat : *body;

	merged.time = body->time;
	merged.order = body->order;
	merged.method = body->method && body->method->il_map.size ? body->method
								    : repeat->method ?: body->method;
	*body = merged;
}

/* Folds each run of repeats into its first. Returns how many rows remain. */
static uint32_t fold_repeats(struct announcement *bodies, uint32_t *rows, uint32_t count)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < count; i++)
		if (kept && is_same_code(&bodies[rows[kept - 1]], &bodies[rows[i]]))
			absorb(&bodies[rows[kept - 1]], &bodies[rows[i]]);
		else
			rows[kept++] = rows[i];
	return kept;
}

/* Beside timed entries, a perf map's last counts only if it came after the jitdump broke off. */
static struct history work_out_history(struct catalogue *catalogue, uint64_t address)
{
	struct announcement *bodies = catalogue->all.code.items;
	uint32_t *rows = catalogue->scratch.items, count = catalogue->scratch.count, untimed = 0;
	struct history history = { .address = address, .first = catalogue->versions.count };

	qsort_r(rows, count, sizeof(*rows), oldest_first, bodies);
	while (untimed < count && !bodies[rows[untimed]].time)
		untimed++;

	uint32_t *timed = rows + untimed,
		 timed_count = fold_repeats(bodies, timed, count - untimed);

	untimed = fold_repeats(bodies, rows, untimed);
	for (uint32_t i = timed_count - MIN(timed_count, MOST_VERSIONS - 1); i < timed_count; i++)
		array_push(&catalogue->versions, timed[i]);
	if (untimed && (!timed_count ||
			(catalogue->torn_at && !is_same_code(&bodies[rows[untimed - 1]],
							     &bodies[timed[timed_count - 1]])))) {
		array_push(&catalogue->versions, rows[untimed - 1]);
		history.is_guess = untimed > timed_count + 1;
	}
	history.count = catalogue->versions.count - history.first;
	return history;
}

struct versions catalogue_versions(struct catalogue *catalogue, uint64_t address)
{
	g_assert(catalogue->reach || !catalogue->all.code.count); /* it is sealed */

	uint32_t known = table_find_key(&catalogue->histories, &address, sizeof(address));

	if (known == TABLE_ABSENT) {
		if (!find_overlaps(catalogue,
				   (struct search){ .start = address, .end = address + 1 }))
			find_overlaps(catalogue, (struct search){ .start = address,
								  .end = address + 1,
								  .reserves = true });
		if (catalogue->scratch.count <= 1)
			return (struct versions){ .rows = catalogue->scratch.items,
						  .count = catalogue->scratch.count };

		struct history settled = work_out_history(catalogue, address);

		known = table_intern_key(&catalogue->histories, &settled, sizeof(address));
	}

	const struct history *history = &catalogue->histories.items[known];

	return (struct versions){ .rows = catalogue->versions.items + history->first,
				  .count = history->count,
				  .is_guess = history->is_guess };
}

uint32_t catalogue_version_at(const struct catalogue *catalogue, struct versions versions,
			      uint64_t time)
{
	uint32_t low = 0, high = versions.count - 1;

	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if ((catalogue->all.code.items[versions.rows[middle]].time ?: catalogue->torn_at) <=
		    time)
			low = middle;
		else
			high = middle - 1;
	}
	return low && time < catalogue->all.code.items[versions.rows[low]].latest_time
		       ? VERSION_UNKNOWN
		       : low;
}

bool catalogue_is_reused(struct catalogue *catalogue, uint32_t row)
{
	const struct announcement *bodies = catalogue->all.code.items, *body = &bodies[row];

	if (catalogue_versions(catalogue, body->address).count > 1)
		return true;
	find_overlaps(catalogue,
		      (struct search){ .start = body->address, .end = body->address + body->size });
	for_each(other, &catalogue->scratch)
		if (bodies[*other].address != body->address || bodies[*other].size != body->size)
			return true;
	return false;
}

const uint8_t *catalogue_copied_code(const struct catalogue *catalogue,
				     const struct announcement *body)
{
	struct cursor regions = span_cursor(catalogue->memory);
	struct side_region region;

	while (body->time <= catalogue->memory_time &&
	       cursor_copy(&regions, &region, sizeof(region))) {
		struct cursor bytes = cursor_split(&regions, region.size);

		cursor_seek(&bytes, body->address - region.address);
		if (cursor_left(&bytes) >= body->size)
			return bytes.at;
	}
	return NULL;
}
