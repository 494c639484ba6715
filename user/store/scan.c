#include <inttypes.h>

#include "store/storage.h"

bool storage_read_samples(struct storage *storage, struct recording *recording,
			  const struct chunk *chunk, sample_list *samples, GError **error)
{
	uint32_t count = chunk->header.rows;
	struct cursor payload;

	samples->count = 0;
	array_reserve(samples, count + 1);
	if (!chunk_read(&storage->file, chunk, &payload) ||
	    !columns_decode(schema_of(CHUNK_SAMPLES), payload, samples->items, count) ||
	    !schema_rows_are_sound(recording, CHUNK_SAMPLES, samples->items, count))
		return fail(error, "%s: the samples at offset %" PRIu64 " are damaged",
			    recording->path, chunk->offset);
	for (uint32_t i = 0; i < count; i++)
		samples->items[i].time *= TIME_STEP;
	samples->count = count;
	return true;
}

bool storage_scan(struct storage *storage, struct recording *recording, sample_visitor *visit,
		  void *context, GError **error)
{
	sample_list samples = { 0 };
	bool whole = true;

	for (uint32_t i = 0; whole && i < storage->sample_chunks.count; i++) {
		whole = storage_read_samples(storage, recording, &storage->sample_chunks.items[i],
					     &samples, error);
		if (whole)
			visit(context, samples.items, samples.count);
	}
	array_free(&samples);
	if (!whole)
		return false;
	if (storage->pending.count)
		visit(context, storage->pending.items, storage->pending.count);
	if (storage->writing && !storage->timed && storage->totals.count)
		visit(context, storage->totals.items, storage->totals.count);
	return true;
}

bool recording_scan(struct recording *recording, sample_visitor *visit, void *context,
		    GError **error)
{
	return storage_scan(recording->storage, recording, visit, context, error);
}

bool recording_scan_totals(struct recording *recording, sample_visitor *visit, void *context,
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
