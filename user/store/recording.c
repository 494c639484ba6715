#include "store/storage.h"

static void add_row_zero(struct recording *recording)
{
	for (enum chunk_kind kind = 0; kind < CHUNK_KINDS; kind++)
		if (schema_array(recording, kind) && !schema_array(recording, kind)->count)
			schema_resize(recording, kind, 1);
}

struct recording *recording_new(void)
{
	struct recording *recording = g_new0(struct recording, 1);

	pool_init(&recording->strings);
	recording->facts = json_object();
	add_row_zero(recording);
	return recording;
}

static void free_names(struct names *names)
{
	table_free(&names->functions);
	table_free(&names->scopes);
	array_free(&names->bodies);
	array_free(&names->places);
	array_free(&names->blames);
	array_free(&names->source_files);
	array_free(&names->lines);
	array_free(&names->labels);
	array_free(&names->code);
}

void recording_forget_names(struct recording *recording)
{
	free_names(&recording->names);
	add_row_zero(recording);
	recording->named = false;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	free_names(&recording->names);
	table_free(&recording->event_types);
	table_free(&recording->processes);
	table_free(&recording->threads);
	table_free(&recording->modules);
	table_free(&recording->locations);
	table_free(&recording->calls);
	table_free(&recording->points);
	table_free(&recording->details);
	side_files_free(&recording->side_files);
	pool_free(&recording->strings);
	json_decref(recording->facts);
	storage_free(recording->storage);
	g_free(recording->path);
	g_free(recording);
}

struct storage *storage_new(int fd)
{
	struct storage *storage = g_new0(struct storage, 1);

	storage->file.fd = fd;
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
	array_free(&storage->point_sums);
	array_free(&storage->planes.bytes);
	array_free(&storage->planes.ends);
	table_free(&storage->side.streams);
	table_free(&storage->side.uses);
	g_free(storage->facts_written);
	draft_free(&storage->draft);
	free(storage->original);
	g_free(storage);
}
