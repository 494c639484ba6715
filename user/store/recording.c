#include "store/storage.h"
#include "store/writer.h"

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
	run_info_init(&recording->info);
	recording->facts = recording->info.stored;
	add_row_zero(recording);
	return recording;
}

void names_init(struct names *names)
{
	struct recording holder = { 0 };

	for (enum chunk_kind kind = CHUNK_CODE; kind <= CHUNK_LABELS; kind++)
		schema_resize(&holder, kind, 1);
	*names = holder.names;
}

void names_free(struct names *names)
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
	names_free(&recording->names);
	add_row_zero(recording);
	recording->named = false;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	names_free(&recording->names);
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
	run_info_free(&recording->info);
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

static void shim_notes(struct recording *recording)
{
	json_t *notes = json_array();

	for_each(note, &recording->info.notes)
		json_array_append_new(notes, json_pack("{ssso}", "topic", note->topic, "text",
						       json_text(note->text)));
	json_object_set_new(recording->facts, "notes", notes);
}

void note_add(struct recording *recording, const char *topic, const char *format, ...)
{
	struct run_info *info = &recording->info;
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	g_autofree char *valid = g_utf8_make_valid(text, -1);
	struct run_note note = { .topic = run_info_text(info, topic),
				 .text = run_info_text(info, valid) };

	for_each(known, &info->notes)
		if (known->topic == note.topic && known->text == note.text)
			return;
	array_push(&info->notes, note);
	shim_notes(recording);
}

void notes_withdraw(struct recording *recording, const char *topic)
{
	uint32_t kept = 0;

	for_each(note, &recording->info.notes)
		if (strcmp(note->topic, topic))
			recording->info.notes.items[kept++] = *note;
	recording->info.notes.count = kept;
	shim_notes(recording);
}
