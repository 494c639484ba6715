#include "store/writer.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/parallel.h"
#include "store/storage.h"

enum {
	SAMPLES_A_CHUNK = 1 << 13,
	SAMPLES_A_SUM = 1 << 10, /* few enough to stay in the cache */
	TABLE_BYTES_A_CHUNK = 1 << 20,
	CHUNKS_A_BATCH = 6,
	/* Past this many, totals would cost more memory than they save time. */
	MOST_TOTALS = 1 << 22,
	/* Totals are stored if they make reading this many times quicker. */
	TOTALS_GAIN = 4,
	FILE_LEVEL = 1,
	MEMORY_LEVEL = -50,
};

#define SAMPLE_KEY offsetof(struct sample, count)

struct storage *storage_begin(int fd, bool in_memory, bool timed)
{
	struct storage *storage = storage_new(fd);

	storage->writing = storage->has_totals = true;
	storage->in_memory = in_memory;
	storage->timed = timed;
	storage->file.level = in_memory ? MEMORY_LEVEL : FILE_LEVEL;
	for (enum chunk_kind kind = 0; kind < CHUNK_KINDS; kind++)
		storage->rows_written[kind] = 1;
	chunk_file_begin(&storage->file);
	return storage;
}

void writer_begin(struct recording *recording, int fd, const char *path)
{
	recording->path = g_strdup(path);
	recording->storage = storage_begin(fd, false, true);
	flock(fd, LOCK_EX | LOCK_NB); /* see writer_rewrite */
}

bool writer_begin_in_memory(struct recording *recording, const char *path, enum kept_detail detail,
			    GError **error)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);

	if (fd < 0)
		return fail_errno(error, "cannot hold %s in memory", path);
	recording->path = g_strdup(path);
	recording->storage = storage_begin(fd, true, detail == KEEP_SAMPLES);
	recording->storage->merges_threads = detail == KEEP_TOTALS_OF_ALL_THREADS;
	return true;
}

static void write_facts(struct recording *recording)
{
	struct storage *storage = recording->storage;
	g_autoptr(json_t) facts = run_info_to_json(&recording->info);
	g_autofree char *text = json_dumps(facts, JSON_COMPACT);

	if (!text || !g_strcmp0(text, storage->facts_written))
		return;
	chunk_write_bytes(&storage->file, CHUNK_FACTS, text, strlen(text));
	g_free(storage->facts_written);
	storage->facts_written = g_steal_pointer(&text);
}

static void write_strings(struct recording *recording)
{
	struct storage *storage = recording->storage;
	struct planes *planes = &storage->planes;
	uint32_t *next = &storage->rows_written[CHUNK_STRINGS],
		 count = recording->strings.texts.count;

	while (*next < count) {
		uint32_t first = *next;

		planes->bytes.count = planes->ends.count = 0;
		while (*next < count && planes->bytes.count < TABLE_BYTES_A_CHUNK) {
			const char *text = recording_text(recording, (*next)++);
			size_t size = strlen(text) + 1;

			array_reserve(&planes->bytes, size);
			memcpy(planes->bytes.items + planes->bytes.count, text, size);
			planes->bytes.count += size;
		}
		chunk_write(&storage->file, CHUNK_STRINGS, *next - first, planes);
	}
}

static struct chunk write_chunk(struct storage *storage, enum chunk_kind kind, const void *rows,
				size_t count)
{
	columns_encode(schema_of(kind), rows, count, &storage->planes);
	return chunk_write(&storage->file, kind, count, &storage->planes);
}

/* As much of a table as goes in one chunk. */
struct piece {
	enum chunk_kind kind;
	const void *rows;
	size_t count;
};

typedef ARRAY(struct piece) piece_list;

static void cut_rows(piece_list *pieces, enum chunk_kind kind, const void *rows, size_t from,
		     size_t to)
{
	size_t size = schema_of(kind)->row_size, most = TABLE_BYTES_A_CHUNK / size;

	for (; from < to; from += most)
		array_push(pieces, (struct piece){ kind, (const char *)rows + from * size,
						   MIN(most, to - from) });
}

struct batch {
	const struct piece *pieces;
	struct chunk_file packers[CHUNKS_A_BATCH];
	struct planes planes[CHUNKS_A_BATCH];
};

static void pack_piece(void *context, uint32_t i)
{
	struct batch *batch = context;
	const struct piece *piece = &batch->pieces[i];

	columns_encode(schema_of(piece->kind), piece->rows, piece->count, &batch->planes[i]);
	chunk_pack(&batch->packers[i], piece->kind, piece->count, &batch->planes[i]);
}

static void write_in_parallel(struct storage *storage, const piece_list *pieces)
{
	struct batch batch = { pieces->items };

	for (unsigned i = 0; i < CHUNKS_A_BATCH; i++)
		batch.packers[i] = (struct chunk_file){ -1, .level = storage->file.level };
	for (uint32_t left = pieces->count, count; left; left -= count, batch.pieces += count) {
		count = MIN(left, CHUNKS_A_BATCH);
		parallel_for(count, pack_piece, &batch);
		for (unsigned i = 0; i < count; i++)
			chunk_append(&storage->file, &batch.packers[i]);
	}
	for (unsigned i = 0; i < CHUNKS_A_BATCH; i++) {
		chunk_file_close(&batch.packers[i]);
		array_free(&batch.planes[i].bytes);
		array_free(&batch.planes[i].ends);
	}
}

/* Frees the list. Up to a piece of each kind is the usual flush, and is not worth threads. */
static void write_pieces(struct storage *storage, piece_list *pieces)
{
	if (pieces->count >= CHUNK_KINDS)
		write_in_parallel(storage, pieces);
	else
		for_each(piece, pieces)
			write_chunk(storage, piece->kind, piece->rows, piece->count);
	array_free(pieces);
}

static void write_tables(struct recording *recording, enum chunk_kind first, enum chunk_kind last)
{
	struct storage *storage = recording->storage;
	piece_list pieces = { 0 };

	for (enum chunk_kind kind = first; kind <= last; kind++) {
		const struct any_array *array = schema_array(recording, kind);

		cut_rows(&pieces, kind, array->items, storage->rows_written[kind], array->count);
		storage->rows_written[kind] = array->count;
	}
	write_pieces(storage, &pieces);
}

/* Side by side, one CPU's samples share a thread and a period, and their times step evenly. */
static void sort_by_cpu(struct sample *samples, uint32_t count)
{
	ARRAY(uint32_t) starts = { 0 };
	g_autofree struct sample *unsorted = g_memdup2(samples, count * sizeof(*samples));
	uint32_t position = 0;

	array_resize(&starts, 1);
	for (const struct sample *sample = unsorted; sample < unsorted + count; sample++) {
		if (sample->cpu >= starts.count)
			array_resize(&starts, sample->cpu + 1);
		starts.items[sample->cpu]++;
	}
	for_each(start, &starts) {
		position += *start;
		*start = position - *start;
	}
	for (const struct sample *sample = unsorted; sample < unsorted + count; sample++)
		samples[starts.items[sample->cpu]++] = *sample;
	array_free(&starts);
}

/* It changes the samples into their stored form. */
static void write_samples(struct storage *storage, struct sample *samples, uint32_t count)
{
	uint32_t first_cpu = samples->cpu, other_cpus = 0;

	for (struct sample *sample = samples; sample < samples + count; sample++) {
		sample->time /= TIME_STEP;
		other_cpus |= sample->cpu ^ first_cpu;
	}
	if (other_cpus)
		sort_by_cpu(samples, count);

	struct chunk chunk = write_chunk(storage, CHUNK_SAMPLES, samples, count);

	if (!storage->file.write_error)
		array_push(&storage->sample_chunks, chunk);
	storage->sample_rows += count;
}

/* Most samples at a point have the same total as the one before them. */
static inline struct sample *total_for(struct storage *storage, const struct sample *sample)
{
	uint32_t *last = &storage->last_totals.items[sample->point];

	if (*last && !memcmp(&storage->totals.items[*last - 1], sample, SAMPLE_KEY))
		return &storage->totals.items[*last - 1];

	struct sample empty = *sample;

	empty.count = empty.weight = empty.time = 0;
	if (*last) {
		*last = 1 + table_intern_key(&storage->totals, &empty, SAMPLE_KEY);
	} else {
		array_push(&storage->totals, empty);
		*last = storage->totals.count;
	}
	return &storage->totals.items[*last - 1];
}

static void add_to_totals(struct storage *storage, uint32_t points)
{
	enum { NEAR = 8, FAR = 16 };
	const struct sample *end = storage->pending.items + storage->pending.count;

	array_resize(&storage->last_totals, points);
	for (const struct sample *sample = storage->pending.items; sample < end; sample++) {
		struct sample *total = total_for(storage, sample);
		const uint32_t *last = storage->last_totals.items;

		total->count += sample->count;
		total->weight += sample->weight;
		if (end - sample <= FAR)
			continue;
		total = &storage->totals.items[MAX(last[sample[NEAR].point], 1) - 1];
		__builtin_prefetch(total);
		__builtin_prefetch(&total->weight);
		__builtin_prefetch(&last[sample[FAR].point]);
	}
	if (storage->totals.count > MOST_TOTALS && storage->timed) {
		table_free(&storage->totals);
		storage->has_totals = false;
	}
}

static void write_pending(struct recording *recording)
{
	struct storage *storage = recording->storage;

	if (!storage->in_memory) {
		write_facts(recording);
		write_strings(recording);
		write_tables(recording, CHUNK_EVENT_TYPES, CHUNK_DETAILS);
	}
	if (!storage->pending.count)
		return;
	storage->point_sums.count = 0;
	if (storage->has_totals)
		add_to_totals(storage, recording->points.count);
	if (storage->timed)
		write_samples(storage, storage->pending.items, storage->pending.count);
	storage->pending.count = 0;
}

void writer_add(struct recording *recording, const struct sample *sample)
{
	struct storage *storage = recording->storage;

	array_push(&storage->pending, *sample);
	if (storage->merges_threads)
		array_last(&storage->pending)->thread = 0;
	if (storage->pending.count >= (storage->timed ? SAMPLES_A_CHUNK : SAMPLES_A_SUM))
		write_pending(recording);
}

void writer_keep_times(struct recording *recording)
{
	struct storage *storage = recording->storage;

	for (uint32_t at = 0; !storage->timed && at < storage->totals.count; at += SAMPLES_A_CHUNK)
		write_samples(storage, storage->totals.items + at,
			      MIN(storage->totals.count - at, SAMPLES_A_CHUNK));
	if (!storage->timed)
		table_forget_index(&storage->totals);
	storage->timed = true;
}

static bool check_writes(const struct recording *recording, GError **error)
{
	errno = recording->storage->file.write_error;
	return !errno || fail_errno(error, "cannot write %s", recording->path);
}

bool writer_flush(struct recording *recording, GError **error)
{
	write_pending(recording);
	return check_writes(recording, error);
}

uint64_t writer_size(const struct recording *recording)
{
	return recording->storage->file.size;
}

static int compare_totals(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return COMPARE(a->thread, b->thread) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->point, b->point);
}

bool writer_finish(struct recording *recording, GError **error)
{
	struct storage *storage = recording->storage;

	write_pending(recording);
	if (storage->in_memory)
		return check_writes(recording, error);
	if (recording->named) {
		write_tables(recording, CHUNK_CODE, CHUNK_LABELS);
		chunk_write_bytes(&storage->file, CHUNK_NAMES_END, "", 0);
	}
	if (storage->has_totals && storage->totals.count <= storage->sample_rows / TOTALS_GAIN) {
		piece_list pieces = { 0 };

		array_sort(&storage->totals, compare_totals);
		table_forget_index(&storage->totals);
		cut_rows(&pieces, CHUNK_TOTALS, storage->totals.items, 0, storage->totals.count);
		write_pieces(storage, &pieces);
	}
	chunk_write_bytes(&storage->file, CHUNK_END, "", 0);
	if (!check_writes(recording, error) || !storage_replace_original(storage, error))
		return false;
	if (recording->named)
		storage_shed_side_files(recording);
	return true;
}
