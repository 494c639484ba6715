#include <math.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "store/roll.h"
#include "store/storage.h"
#include "store/writer.h"

#define KEEP_UP_INTERVAL (20 * MILLISECOND)

enum { ROWS_A_STEP = 1 << 16 };
#define MARKED UINT32_MAX

struct reference {
	uint32_t kind, row;
};

typedef ARRAY(struct reference) reference_list;

struct roll {
	struct recording *recording;
	const struct roller *roller;
	/* For each row, 0 if it goes. Otherwise MARKED, and once it is copied its new number. */
	ARRAY(uint32_t) numbers[CHUNK_KINDS];
	reference_list *marked; /* the rows that were found to be needed last */
	uint32_t first_chunk, end_chunk; /* of the samples that this round copies */
	sample_list samples;
	uint64_t dropped_until;
	uint64_t kept_up_at;
	bool holding, done;
};

static void *row_at(struct recording *recording, enum chunk_kind kind, uint32_t row)
{
	return schema_array(recording, kind)->items + row * schema_of(kind)->row_size;
}

#define for_each_reference(field, schema)    \
	for_each_stored_field(field, schema) \
		if ((field)->refers_to)

static inline void mark(const struct roll *roll, enum chunk_kind kind, uint32_t row)
{
	if (!row || roll->numbers[kind].items[row])
		return;
	roll->numbers[kind].items[row] = MARKED;
	array_push(roll->marked, (struct reference){ kind, row });
}

static void mark_references(const struct roll *roll, enum chunk_kind kind, const void *rows,
			    size_t count)
{
	const struct schema *schema = schema_of(kind);

	for_each_reference(field, schema)
		for (size_t i = 0; i < count; i++)
			mark(roll, field->refers_to,
			     field_load((const char *)rows + i * schema->row_size + field->offset,
					sizeof(uint32_t)));
}

static void renumber_references(const struct roll *roll, enum chunk_kind kind, void *rows,
				size_t count)
{
	const struct schema *schema = schema_of(kind);

	for_each_reference(field, schema) {
		for (size_t i = 0; i < count; i++) {
			uint32_t *row =
				(void *)((char *)rows + i * schema->row_size + field->offset);

			*row = roll->numbers[field->refers_to].items[*row];
		}
	}
}

bool roll_is_done(const struct roll *roll)
{
	return roll->done;
}

void roll_follow(const struct roll *roll, enum chunk_kind kind, uint32_t *row)
{
	if (roll->done)
		*row = roll->numbers[kind].items[*row];
}

void roll_keep(const struct roll *roll, enum chunk_kind kind, uint32_t *row)
{
	if (roll->done)
		roll_follow(roll, kind, row);
	else
		mark(roll, kind, *row);
}

void roll_keep_sample(const struct roll *roll, struct sample *sample)
{
	if (roll->done)
		renumber_references(roll, CHUNK_SAMPLES, sample, 1);
	else
		mark_references(roll, CHUNK_SAMPLES, sample, 1);
}

/* Marks all that the newly marked rows lead to, and returns what such rows took in the file. */
static double mark_onwards(struct roll *roll)
{
	struct recording *recording = roll->recording;
	double bytes = 0;

	for (uint32_t i = 0; i < roll->marked->count; i++) {
		struct reference next = roll->marked->items[i];

		if (next.kind != CHUNK_STRINGS)
			mark_references(roll, next.kind, row_at(recording, next.kind, next.row), 1);
		bytes += (double)recording->storage->file.bytes_of[next.kind] /
			 schema_count(recording, next.kind);
	}
	return bytes;
}

static void keep_up(struct roll *roll)
{
	if (clock_now() - roll->kept_up_at < KEEP_UP_INTERVAL)
		return;

	roll->roller->keep_up(roll->roller->context, roll->holding);
	roll->kept_up_at = clock_now();
}

static void note_dropped(struct recording *recording, uint64_t until)
{
	if (!until)
		return;
	recording->info.rolled_off = until;
	notes_withdraw(recording, "size");
	note_add(
		recording, "size",
		"This is a rolling recording: the samples of its first %.1f s were dropped to keep it within --max-size. Counts of lost samples and cut stacks are of the whole run.",
		(double)until / SECOND);
}

/* Marks the rows that one rule keeps. A recent row is one from the time `since` on. */
static void mark_by_rule(struct roll *roll, enum roll_rule rule, uint64_t since)
{
	for_each_table(kind, WHILE_SAMPLING) {
		const struct field *first = schema_of(kind)->fields;

		if (schema_of(kind)->stays != rule)
			continue;
		for (uint32_t row = roll->numbers[kind].count - 1; row; row--) {
			uint64_t value = field_load((char *)row_at(roll->recording, kind, row) +
							    first->offset,
						    first->size);

			if (rule == STAYS_IF_RECENT && value < since)
				break;
			if (rule != STAYS_WITH_OWNER ||
			    roll->numbers[first->refers_to].items[value])
				mark(roll, kind, row);
		}
	}
}

/* Takes in what has been recorded so far, and marks the rows that are held outside it. */
static bool begin_round(struct roll *roll, GError **error)
{
	struct recording *recording = roll->recording;

	if (!writer_flush(recording, error))
		return false;
	roll->first_chunk = roll->end_chunk;
	roll->end_chunk = recording->storage->sample_chunks.count;
	for_each_table(kind, WHILE_SAMPLING)
		array_resize(&roll->numbers[kind], schema_count(recording, kind));
	roll->marked->count = 0;
	mark_by_rule(roll, STAYS_ALWAYS, 0);
	roll->roller->visit_rows(roll->roller->context, roll);
	return true;
}

static bool read_samples(struct roll *roll, uint32_t chunk, GError **error)
{
	struct storage *old = roll->recording->storage;

	return storage_read_samples(&old->file, roll->recording, &old->sample_chunks.items[chunk],
				    &roll->samples, error);
}

/* Goes back from the newest chunk, which always stays, for as long as samples and rows fit. */
static bool choose_samples(struct roll *roll, double room, GError **error)
{
	for (uint32_t i = roll->end_chunk; i > roll->first_chunk; i--) {
		struct chunk chunk = roll->recording->storage->sample_chunks.items[i - 1];
		uint64_t end = 0;

		if (!read_samples(roll, i - 1, error))
			return false;
		for_each(sample, &roll->samples)
			end = MAX(end, sample->time);
		mark_by_rule(roll, STAYS_IF_RECENT, end);
		room -= mark_onwards(roll);
		roll->marked->count = 0;
		mark_references(roll, CHUNK_SAMPLES, roll->samples.items, roll->samples.count);
		room -= mark_onwards(roll) + (double)(chunk_end(&chunk) - chunk.offset);
		if (room < 0 && i < roll->end_chunk) {
			for_each(unneeded, roll->marked)
				roll->numbers[unneeded->kind].items[unneeded->row] = 0;
			roll->dropped_until = MAX(roll->dropped_until, end);
			roll->first_chunk = i;
		}
		roll->marked->count = 0;
		keep_up(roll);
	}
	mark_by_rule(roll, STAYS_IF_RECENT, roll->dropped_until);
	mark_onwards(roll);
	roll->marked->count = 0;
	mark_by_rule(roll, STAYS_WITH_OWNER, 0);
	mark_onwards(roll);
	return true;
}

/* Rows refer only to earlier ones, whose new numbers are known by then. */
static void copy_table(struct roll *roll, struct recording *kept, enum chunk_kind kind)
{
	for (uint32_t row = 1, count = roll->numbers[kind].count; row < count; row++) {
		uint32_t *number = &roll->numbers[kind].items[row];

		if (*number != MARKED)
			continue;
		*number = schema_count(kept, kind);
		if (*number % ROWS_A_STEP == 0) {
			writer_flush(kept, NULL);
			keep_up(roll);
		}
		if (kind == CHUNK_STRINGS) {
			pool_append(&kept->strings, recording_text(roll->recording, row));
			continue;
		}
		schema_resize(kept, kind, *number + 1);
		memcpy(row_at(kept, kind, *number), row_at(roll->recording, kind, row),
		       schema_of(kind)->row_size);
		renumber_references(roll, kind, row_at(kept, kind, *number), 1);
	}
}

struct disk_work {
	bool (*work)(struct storage *draft, GError **error);
	struct storage *draft;
	GError **error;
	atomic_bool ended;
};

static void *work_on_disk(void *data)
{
	struct disk_work *disk = data;
	bool done = disk->work(disk->draft, disk->error);

	disk->ended = true;
	return GINT_TO_POINTER(done);
}

/* On a busy machine, the disk takes longer than the rings last. */
static bool wait_for_disk(struct roll *roll, struct disk_work *disk)
{
	GThread *thread = g_thread_try_new("roll", work_on_disk, disk, disk->error);

	for (; thread && !disk->ended; keep_up(roll))
		g_usleep(MILLISECOND / MICROSECOND);
	return thread && g_thread_join(thread);
}

static void copy_samples(struct roll *roll, struct recording *kept)
{
	renumber_references(roll, CHUNK_SAMPLES, roll->samples.items, roll->samples.count);
	for_each(sample, &roll->samples) {
		enum event_kind kind =
			kept->event_types.items[kept->points.items[sample->point].event_type].kind;

		if (kind == KIND_BLOCKED || kind == KIND_RUNNABLE)
			roll_cut_wait(sample, roll->dropped_until);
		writer_add(kept, sample);
	}
}

/* Copies the newest of the samples that came since the round before, as far as there is room. */
static bool copy_round(struct roll *roll, struct recording *kept, double room, GError **error)
{
	if (!begin_round(roll, error) || !choose_samples(roll, room, error))
		return false;
	/* The old file goes on meanwhile, and has dropped nothing, so the facts are a copy. */
	g_autoptr(json_t) facts = run_info_to_json(&roll->recording->info);

	run_info_from_json(&kept->info, facts);
	note_dropped(kept, roll->dropped_until);
	for_each_table(kind, WHILE_SAMPLING) {
		copy_table(roll, kept, kind);
		keep_up(roll);
	}
	for (uint32_t i = roll->first_chunk; i < roll->end_chunk; i++) {
		if (!read_samples(roll, i, error))
			return false;
		copy_samples(roll, kept);
		/* Small chunks are joined, but only so far that the next roll can still choose. */
		if (kept->storage->pending.count > roll->roller->bytes / 32)
			writer_flush(kept, NULL);
		keep_up(roll);
	}
	return writer_flush(kept, error);
}

static void exchange(void *a, void *b, size_t size)
{
	g_autofree void *other = g_memdup2(b, size);

	memcpy(b, a, size);
	memcpy(a, other, size);
}

static void exchange_tables(struct recording *recording, struct recording *kept)
{
	exchange(&recording->strings, &kept->strings, sizeof(kept->strings));
	exchange(&recording->storage, &kept->storage, sizeof(void *));
	for_each_table(kind, WHILE_SAMPLING)
		if (kind != CHUNK_STRINGS)
			exchange(schema_array(recording, kind), schema_array(kept, kind),
				 schema_of(kind)->array_size);
}

/*
 * The first round is long, and so is the wait for the disk. The second copies what came meanwhile,
 * which leaves so little for the last that recording can stand still for it.
 */
static bool roll_into(struct roll *roll, struct recording *kept, GError **error)
{
	if (!copy_round(roll, kept, roll->roller->bytes, error) ||
	    !wait_for_disk(roll, &(struct disk_work){ .work = storage_sync_draft,
						      .draft = kept->storage,
						      .error = error }) ||
	    !copy_round(roll, kept, INFINITY, error))
		return false;
	roll->holding = true;
	if (!copy_round(roll, kept, INFINITY, error) ||
	    !wait_for_disk(roll, &(struct disk_work){ .work = storage_rename_draft,
						      .draft = kept->storage,
						      .error = error }))
		return false;
	roll->done = true;
	exchange_tables(roll->recording, kept);
	note_dropped(roll->recording, roll->dropped_until);
	roll->roller->visit_rows(roll->roller->context, roll);
	return true;
}

bool recording_roll(struct recording *recording, const struct roller *roller, GError **error)
{
	g_autoptr(recording_t) kept = recording_new();
	reference_list marked = { 0 };
	struct roll roll = { .recording = recording,
			     .roller = roller,
			     .marked = &marked,
			     .dropped_until = recording->info.rolled_off,
			     .kept_up_at = clock_now() };

	kept->storage = storage_begin_draft(recording->storage, recording->path);
	if (!kept->storage)
		return fail_errno(error, "cannot roll %s", recording->path);
	kept->path = g_strdup(recording->path);

	bool rolled = roll_into(&roll, kept, error);

	for_each_table(kind, WHILE_SAMPLING)
		array_free(&roll.numbers[kind]);
	array_free(&roll.samples);
	array_free(&marked);
	return rolled;
}
