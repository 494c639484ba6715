#include <stdatomic.h>

#include "base/clock.h"
#include "store/facts.h"
#include "store/roll.h"
#include "store/storage.h"
#include "store/writer.h"

#define KEEP_UP_INTERVAL (20 * MILLISECOND)

enum { ROWS_A_STRETCH = 1 << 16 };

/* The strings, and the tables that are written while sampling. */
enum { FIRST_KIND = CHUNK_STRINGS, LAST_KIND = CHUNK_DETAILS };

struct reference {
	uint32_t kind, row;
};

typedef ARRAY(struct reference) reference_list;

struct roll {
	struct recording *recording;
	const struct roller *roller;
	/* For each row, 0 if it goes. Otherwise 1, and once the tables are copied its new number.
	 */
	uint32_t *numbers[LAST_KIND + 1];
	reference_list *marked; /* the rows that were found to be needed last */
	uint32_t first_chunk; /* of the samples that stay */
	uint64_t kept_up_at;
	bool done;
};

static uint32_t rows_in(struct recording *recording, enum chunk_kind kind)
{
	return kind == CHUNK_STRINGS ? recording->strings.texts.count
				     : schema_array(recording, kind)->count;
}

static void *row_at(struct recording *recording, enum chunk_kind kind, uint32_t row)
{
	return (char *)schema_array(recording, kind)->items + row * schema_of(kind)->row_size;
}

#define for_each_reference(field, schema)                               \
	for (const struct field *field = (schema)->fields;              \
	     field < (schema)->fields + (schema)->field_count; field++) \
		if (field->refers_to)

static inline void mark(const struct roll *roll, enum chunk_kind kind, uint32_t row)
{
	if (!row || roll->numbers[kind][row])
		return;
	roll->numbers[kind][row] = 1;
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

			*row = roll->numbers[field->refers_to][*row];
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
		*row = roll->numbers[kind][*row];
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
			 rows_in(recording, next.kind);
	}
	return bytes;
}

static void keep_up(struct roll *roll)
{
	if (clock_now() - roll->kept_up_at < KEEP_UP_INTERVAL)
		return;

	roll->roller->keep_up(roll->roller->context);
	roll->kept_up_at = clock_now();
}

static void note_dropped(struct recording *recording, const struct sample *latest, uint32_t count)
{
	uint64_t until = fact_number(recording, "rolled_off");

	for (uint32_t i = 0; i < count; i++)
		until = MAX(until, latest[i].time);
	fact_set_number(recording, "rolled_off", until);
	notes_remove(recording, "size");
	note_add(
		recording, "size",
		"This is a rolling recording: the samples of its first %.1f s were dropped to keep it within --max-size. Counts of lost samples and cut stacks are of the whole run.",
		(double)until / SECOND);
}

/* Goes back from the newest chunk, which always stays, for as long as samples and rows fit. */
static bool choose_samples(struct roll *roll, sample_list *samples, GError **error)
{
	struct recording *recording = roll->recording;
	struct storage *storage = recording->storage;
	double bytes = mark_onwards(roll);

	for (roll->first_chunk = storage->sample_chunks.count; roll->first_chunk;
	     roll->first_chunk--) {
		const struct chunk *chunk = &storage->sample_chunks.items[roll->first_chunk - 1];

		if (!storage_read_samples(storage, recording, chunk, samples, error))
			return false;
		roll->marked->count = 0;
		mark_references(roll, CHUNK_SAMPLES, samples->items, samples->count);
		bytes += mark_onwards(roll) + (double)(chunk_end(chunk) - chunk->offset);
		if (bytes > roll->roller->bytes && chunk != array_last(&storage->sample_chunks)) {
			for_each(unneeded, roll->marked)
				roll->numbers[unneeded->kind][unneeded->row] = 0;
			note_dropped(recording, samples->items, samples->count);
			break;
		}
		keep_up(roll);
	}
	return true;
}

/* Rows refer only to earlier ones, whose new numbers are known by then. */
static void copy_table(struct roll *roll, struct recording *kept, enum chunk_kind kind)
{
	for (uint32_t row = 1, count = rows_in(roll->recording, kind); row < count; row++) {
		uint32_t *number = &roll->numbers[kind][row];

		if (!*number)
			continue;
		*number = rows_in(kept, kind);
		if (*number % ROWS_A_STRETCH == 0) {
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

struct replacement {
	struct storage *draft;
	GError **error;
	atomic_bool ended;
};

static void *replace(void *data)
{
	struct replacement *replacement = data;
	bool replaced = storage_replace_original(replacement->draft, replacement->error);

	replacement->ended = true;
	return GINT_TO_POINTER(replaced);
}

/* It waits for the disk, which on a busy machine takes longer than the rings last. */
static bool replace_file(struct roll *roll, struct storage *draft, GError **error)
{
	struct replacement replacement = { draft, error };
	GThread *thread = g_thread_try_new("roll", replace, &replacement, error);

	for (; thread && !replacement.ended; keep_up(roll))
		g_usleep(MILLISECOND / MICROSECOND);
	return thread && g_thread_join(thread);
}

static void copy_samples(struct recording *kept, sample_list *samples)
{
	uint64_t from = fact_number(kept, "rolled_off");

	for_each(sample, samples) {
		enum measure_kind kind =
			kept->measures.items[kept->points.items[sample->point].measure].kind;

		if (kind == MEASURE_BLOCKED || kind == MEASURE_RUNNABLE)
			roll_cut_wait(sample, from);
		writer_add(kept, sample);
	}
}

static bool copy_what_stays(struct roll *roll, struct recording *kept, sample_list *samples,
			    GError **error)
{
	struct storage *old = roll->recording->storage;

	for (unsigned kind = FIRST_KIND; kind <= LAST_KIND; kind++) {
		copy_table(roll, kept, kind);
		keep_up(roll);
	}
	for (uint32_t i = roll->first_chunk; i < old->sample_chunks.count; i++) {
		if (!storage_read_samples(old, roll->recording, &old->sample_chunks.items[i],
					  samples, error))
			return false;
		renumber_references(roll, CHUNK_SAMPLES, samples->items, samples->count);
		copy_samples(kept, samples);
		/* Small chunks are joined, but only so far that the next roll can still choose. */
		if (kept->storage->pending.count > roll->roller->bytes / 32)
			writer_flush(kept, NULL);
		keep_up(roll);
	}
	return writer_flush(kept, error) && replace_file(roll, kept->storage, error);
}

static void exchange_tables(struct recording *recording, struct recording *kept)
{
#define EXCHANGE(member)                                       \
	do {                                                   \
		__typeof__(kept->member) other = kept->member; \
		kept->member = recording->member;              \
		recording->member = other;                     \
	} while (0)

	EXCHANGE(strings);
	EXCHANGE(measures);
	EXCHANGE(processes);
	EXCHANGE(threads);
	EXCHANGE(modules);
	EXCHANGE(locations);
	EXCHANGE(calls);
	EXCHANGE(points);
	EXCHANGE(details);
	EXCHANGE(storage);
}

static bool roll_into(struct roll *roll, struct recording *kept, GError **error)
{
	const struct roller *roller = roll->roller;
	sample_list samples = { 0 };

	for (uint32_t measure = 1; measure < roll->recording->measures.count; measure++)
		mark(roll, CHUNK_MEASURES, measure);
	roller->show_rows(roller->context, roll);
	roll->done = choose_samples(roll, &samples, error) &&
		     copy_what_stays(roll, kept, &samples, error);
	array_free(&samples);
	if (roll->done) {
		exchange_tables(roll->recording, kept);
		roller->show_rows(roller->context, roll);
	}
	return roll->done;
}

bool recording_roll(struct recording *recording, const struct roller *roller, GError **error)
{
	g_autoptr(recording_t) kept = recording_new();
	reference_list marked = { 0 };
	struct roll roll = { recording, roller, .marked = &marked, .kept_up_at = clock_now() };

	if (!writer_flush(recording, error))
		return false;
	kept->storage = storage_begin_draft(recording);
	if (!kept->storage)
		return fail_errno(error, "cannot roll %s", recording->path);
	kept->path = g_strdup(recording->path);
	json_decref(kept->facts);
	kept->facts = json_incref(recording->facts);
	for (unsigned kind = FIRST_KIND; kind <= LAST_KIND; kind++)
		roll.numbers[kind] = g_new0(uint32_t, rows_in(recording, kind));

	bool rolled = roll_into(&roll, kept, error);

	for (unsigned kind = FIRST_KIND; kind <= LAST_KIND; kind++)
		g_free(roll.numbers[kind]);
	array_free(&marked);
	return rolled;
}
