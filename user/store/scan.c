#include <inttypes.h>

#include "store/storage.h"

bool storage_scan(struct storage *storage, struct recording *recording, sample_visitor *visit,
		  void *context, GError **error)
{
	uint32_t most_rows = 0;

	for_each(chunk, &storage->sample_chunks)
		most_rows = MAX(most_rows, chunk->header.rows);

	g_autofree struct sample *samples = g_new(struct sample, most_rows + 1);

	for_each(chunk, &storage->sample_chunks) {
		uint32_t count = chunk->header.rows;
		struct cursor payload;

		if (!chunk_read(&storage->file, chunk, &payload) ||
		    !columns_decode(schema_of(CHUNK_SAMPLES), payload, samples, count) ||
		    !schema_rows_are_sound(recording, CHUNK_SAMPLES, samples, count))
			return fail(error, "%s: the samples at offset %" PRIu64 " are damaged",
				    recording->path, chunk->offset);
		for (uint32_t i = 0; i < count; i++)
			samples[i].time *= TIME_STEP;
		visit(context, samples, count);
	}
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
