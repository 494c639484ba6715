#include "resolve/jit/catalogue.h"

#include "base/sort.h"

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
