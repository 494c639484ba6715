#include "store/storage.h"

#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sort.h"

enum {
	TIME_STEP = 10000, /* times are stored in these units */
	/* Past this many, totals would cost more memory than they save time. */
	MOST_TOTALS = 1 << 22,
	/* Totals are stored if they make reading this many times quicker. */
	TOTALS_GAIN = 4,
	FILE_LEVEL = 1,
	MEMORY_LEVEL = -50,
};

#define SAMPLE_KEY offsetof(struct sample, count)

struct storage *storage_new(int fd)
{
	struct storage *storage = g_new0(struct storage, 1);

	storage->file.fd = fd;
	return storage;
}

struct storage *storage_begin(int fd)
{
	struct storage *storage = storage_new(fd);

	flock(fd, LOCK_EX | LOCK_NB); /* see writer_rewrite */
	storage->writing = storage->has_totals = true;
	storage->file.level = FILE_LEVEL;
	chunk_file_begin(&storage->file);
	return storage;
}

struct storage *storage_begin_in_memory(bool only_totals)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);

	if (fd < 0)
		return NULL;

	struct storage *storage = storage_begin(fd);

	storage->in_memory = true;
	storage->only_totals = only_totals;
	storage->file.level = MEMORY_LEVEL;
	return storage;
}

struct storage *storage_begin_draft(const struct storage *old, const char *path)
{
	if (old->in_memory)
		return storage_begin_in_memory(old->only_totals);

	g_autofree char *original = realpath(path, NULL);
	struct draft draft = { 0 };
	int fd = original ? draft_open(&draft, original) : -1;
	struct stat status;

	if (fd < 0) {
		draft_free(&draft);
		return NULL;
	}
	if (!fstat(old->file.fd, &status) && !fchown(fd, status.st_uid, status.st_gid))
		fchmod(fd, status.st_mode & ACCESSPERMS);

	struct storage *storage = storage_begin(fd);

	storage->draft = draft;
	storage->original = g_steal_pointer(&original);
	return storage;
}

void storage_free(struct storage *storage)
{
	if (!storage)
		return;
	chunk_file_close(&storage->file);
	array_free(&storage->sample_chunks);
	table_free(&storage->totals);
	array_free(&storage->pending);
	array_free(&storage->last_totals);
	array_free(&storage->planes.bytes);
	array_free(&storage->planes.ends);
	table_free(&storage->side.streams);
	table_free(&storage->side.uses);
	g_free(storage->facts_written);
	draft_free(&storage->draft);
	free(storage->original);
	g_free(storage);
}

bool storage_sync_draft(struct storage *storage, GError **error)
{
	return !fsync(storage->file.fd) ||
	       fail_errno(error, "cannot replace %s", storage->original);
}

bool storage_rename_draft(struct storage *storage, GError **error)
{
	if (!draft_publish(&storage->draft, storage->file.fd, storage->original, true))
		return fail_errno(error, "cannot replace %s", storage->original);
	draft_free(&storage->draft);
	g_clear_pointer(&storage->original, free);
	return true;
}

static struct chunk write_chunk(struct storage *storage, enum chunk_kind kind, const void *rows,
				size_t count)
{
	columns_encode(schema_of(kind), rows, count, &storage->planes);
	return chunk_write(&storage->file, kind, count, &storage->planes);
}

void storage_write_rows(struct storage *storage, enum chunk_kind kind, const void *rows,
			size_t count)
{
	size_t size = schema_of(kind)->row_size, most = TABLE_BYTES_A_CHUNK / size;

	for (size_t at = 0; at < count; at += most)
		write_chunk(storage, kind, (const char *)rows + at * size, MIN(most, count - at));
}

struct sample_order {
	uint64_t cpu, row;
};

/* Side by side, one CPU's samples share a thread and a period, and their times step evenly. */
static void sort_by_cpu(struct sample *samples, uint32_t count)
{
	g_autofree struct sample *unsorted = g_memdup2(samples, count * sizeof(*samples));
	g_autofree struct sample_order *order = g_new(struct sample_order, count);

	for (uint32_t i = 0; i < count; i++)
		order[i] = (struct sample_order){ .cpu = samples[i].cpu, .row = i };
	sort_by_first(order, count, sizeof(*order));
	for (uint32_t i = 0; i < count; i++)
		samples[i] = unsorted[order[i].row];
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
}

/* Most samples at a point have the same total as the one before them. See locate_soon for the gain.
 */
static struct sample *total_for(struct storage *storage, struct sample sample)
{
	if (sample.point >= storage->last_totals.count)
		array_resize(&storage->last_totals, sample.point + 1);

	uint32_t *last = &storage->last_totals.items[sample.point];

	sample.count = sample.weight = sample.time = 0;
	if (!*last) {
		array_push(&storage->totals, sample);
		*last = storage->totals.count;
	} else if (memcmp(&storage->totals.items[*last - 1], &sample, SAMPLE_KEY)) {
		*last = 1 + table_intern_key(&storage->totals, &sample, SAMPLE_KEY);
	}
	return &storage->totals.items[*last - 1];
}

static void add_to_totals(struct storage *storage)
{
	for_each(sample, &storage->pending) {
		struct sample *total = total_for(storage, *sample);

		total->count += sample->count;
		total->weight += sample->weight;
	}
	if (storage->totals.count > MOST_TOTALS && !storage->only_totals) {
		table_free(&storage->totals);
		storage->has_totals = false;
	}
}

void storage_write_pending(struct storage *storage)
{
	g_assert(storage->writing);
	if (storage->has_totals)
		add_to_totals(storage);
	if (storage->pending.count && !storage->only_totals)
		write_samples(storage, storage->pending.items, storage->pending.count);
	storage->pending.count = 0;
}

void storage_keep_times(struct storage *storage)
{
	if (!storage->only_totals)
		return;
	for (uint32_t at = 0; at < storage->totals.count; at += SAMPLES_A_CHUNK)
		write_samples(storage, storage->totals.items + at,
			      MIN(storage->totals.count - at, SAMPLES_A_CHUNK));
	table_forget_index(&storage->totals);
	storage->only_totals = false;
}

void storage_take_totals(struct storage *copy, struct storage *from)
{
	g_assert(!copy->totals.items);
	copy->has_totals = from->has_totals;
	copy->totals = from->totals;
	memset(&from->totals, 0, sizeof(from->totals));
}

static int compare_totals(const void *left, const void *right)
{
	const struct sample *a = left, *b = right;

	return COMPARE(a->thread, b->thread) ?: COMPARE(a->cpu, b->cpu) ?: COMPARE(a->point, b->point);
}

void storage_write_totals(struct storage *storage)
{
	if (!storage->has_totals ||
	    storage->totals.count > storage->file.rows_of[CHUNK_SAMPLES] / TOTALS_GAIN)
		return;
	array_sort(&storage->totals, compare_totals);
	table_forget_index(&storage->totals);
	storage_write_rows(storage, CHUNK_TOTALS, storage->totals.items, storage->totals.count);
}

bool storage_read_samples(struct chunk_file *file, const struct recording *recording,
			  const struct chunk *chunk, sample_list *samples, GError **error)
{
	uint32_t count = chunk->header.rows;
	struct cursor payload;

	samples->count = 0;
	array_reserve(samples, count + 1);
	if (!chunk_read(file, chunk, &payload) ||
	    !columns_decode(schema_of(CHUNK_SAMPLES), payload, samples->items, count) ||
	    !schema_check_rows(recording, CHUNK_SAMPLES, samples->items, count))
		return fail(error, "%s: the samples at offset %" PRIu64 " are damaged",
			    recording->path, chunk->offset);
	for (uint32_t i = 0; i < count; i++)
		samples->items[i].time *= TIME_STEP;
	samples->count = count;
	return true;
}

bool storage_scan(const struct storage *storage, const struct recording *recording,
		  sample_visitor *visit, void *context, GError **error)
{
	/* With buffers of its own, so that scans can run at once. */
	struct chunk_file file = { .fd = storage->file.fd };
	sample_list samples = { 0 };
	bool whole = true;

	for (uint32_t i = 0; whole && i < storage->sample_chunks.count; i++) {
		whole = storage_read_samples(&file, recording, &storage->sample_chunks.items[i],
					     &samples, error);
		if (whole)
			visit(context, samples.items, samples.count);
	}
	array_free(&samples);
	file.fd = -1;
	chunk_file_close(&file);
	if (!whole)
		return false;
	if (storage->pending.count)
		visit(context, storage->pending.items, storage->pending.count);
	if (storage->only_totals && storage->totals.count)
		visit(context, storage->totals.items, storage->totals.count);
	return true;
}
