#include <inttypes.h>

#include "store/storage.h"

bool storage_read_samples(struct chunk_file *file, const struct recording *recording,
			  const struct chunk *chunk, sample_list *samples, GError **error)
{
	uint32_t count = chunk->header.rows;
	struct cursor payload;

	samples->count = 0;
	array_reserve(samples, count + 1);
	if (!chunk_read(file, chunk, &payload) ||
	    !columns_decode(schema_of(CHUNK_SAMPLES), payload, samples->items, count) ||
	    !schema_rows_are_sound(recording, CHUNK_SAMPLES, samples->items, count))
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
	if (storage->writing && !storage->timed && storage->totals.count)
		visit(context, storage->totals.items, storage->totals.count);
	return true;
}

bool recording_scan(const struct recording *recording, sample_visitor *visit, void *context,
		    GError **error)
{
	return storage_scan(recording->storage, recording, visit, context, error);
}

bool recording_scan_totals(const struct recording *recording, sample_visitor *visit, void *context,
			   GError **error)
{
	const struct storage *storage = recording->storage;

	if (!storage->has_totals)
		return recording_scan(recording, visit, context, error);
	if (storage->totals.count)
		visit(context, storage->totals.items, storage->totals.count);
	if (storage->pending.count)
		visit(context, storage->pending.items, storage->pending.count);
	return true;
}

static void sum_by_point(void *context, const struct sample *samples, size_t count)
{
	struct point_sum *sums = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		sums[sample->point].count += sample->count;
		sums[sample->point].weight += sample->weight;
	}
}

struct point_sum *recording_point_sums(const struct recording *recording, GError **error)
{
	g_autofree struct point_sum *sums = g_new0(struct point_sum, recording->points.count);

	return recording_scan_totals(recording, sum_by_point, sums, error) ? g_steal_pointer(&sums)
									   : NULL;
}

const struct point_sum *recording_sum_points(struct recording *recording, GError **error)
{
	__auto_type sums = &recording->storage->point_sums;

	if (sums->count == recording->points.count && !recording->storage->pending.count)
		return sums->items;
	sums->count = 0;
	array_resize(sums, recording->points.count);
	if (recording_scan_totals(recording, sum_by_point, sums->items, error))
		return sums->items;
	array_free(sums);
	return NULL;
}
