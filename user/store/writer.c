#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/storage.h"

struct recording *recording_new(void)
{
	struct recording *recording = g_new0(struct recording, 1);

	pool_init(&recording->strings);
	run_info_init(&recording->info);
	schema_init_tables(recording, WHILE_SAMPLING);
	schema_init_tables(recording, WITH_NAMES);
	return recording;
}

void recording_forget_names(struct recording *recording)
{
	names_free(&recording->names);
	names_init(&recording->names);
	recording->named = false;
}

void recording_set_command(struct recording *recording, const char *command)
{
	struct run_info *info = &recording->info;

	if (!*command)
		return;
	info->command = run_info_text(info, command);
	if (*info->bench.command)
		info->bench.command = info->command;
}

void note_add(struct recording *recording, const char *topic, const char *format, ...)
{
	struct run_info *info = &recording->info;
	g_autofree char *text = FORMATTED(format);
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	struct run_note note = { .topic = run_info_text(info, topic),
				 .text = run_info_text(info, valid) };

	for_each(known, &info->notes)
		if (known->topic == note.topic && known->text == note.text)
			return;
	array_push(&info->notes, note);
}

void notes_withdraw(struct recording *recording, const char *topic)
{
	uint32_t kept = 0;

	for_each(note, &recording->info.notes)
		if (strcmp(note->topic, topic))
			recording->info.notes.items[kept++] = *note;
	recording->info.notes.count = kept;
}

void writer_begin(struct recording *recording, int fd, const char *path)
{
	recording->path = g_strdup(path);
	recording->storage = storage_begin(fd);
}

bool writer_begin_in_memory(struct recording *recording, const char *path, enum kept_detail detail,
			    GError **error)
{
	recording->path = g_strdup(path);
	recording->storage = storage_begin_in_memory(detail == KEEP_TOTALS);
	return recording->storage || fail_errno(error, "cannot hold %s in memory", path);
}

void writer_keep_times(struct recording *recording)
{
	storage_keep_times(recording->storage);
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

static void write_strings(struct recording *recording, uint32_t next, uint32_t count)
{
	struct planes *planes = &recording->storage->planes;

	while (next < count) {
		uint32_t first = next;

		planes->bytes.count = planes->ends.count = 0;
		while (next < count && planes->bytes.count < TABLE_BYTES_A_CHUNK) {
			const char *text = recording_text(recording, next++);
			size_t size = strlen(text) + 1;

			array_append(&planes->bytes, text, size);
		}
		chunk_write(&recording->storage->file, CHUNK_STRINGS, next - first, planes);
	}
}

/* Appends the rows that the file lacks. */
static void write_tables(struct recording *recording, enum chunk_time time)
{
	for_each_table(kind, time) {
		uint32_t next = 1 + recording->storage->file.rows_of[kind];
		uint32_t count = schema_count(recording, kind);

		g_assert(next <= count); /* tables only grow */
		if (kind == CHUNK_STRINGS)
			write_strings(recording, next, count);
		else
			storage_write_rows(recording->storage, kind,
					   schema_array(recording, kind)->items +
						   next * schema_of(kind)->row_size,
					   count - next);
	}
}

bool writer_flush(struct recording *recording, GError **error)
{
	if (!recording->storage->in_memory) {
		write_facts(recording);
		write_tables(recording, WHILE_SAMPLING);
	}
	storage_write_pending(recording->storage);
	errno = recording->storage->file.write_error;
	return !errno || fail_errno(error, "cannot write %s", recording->path);
}

void writer_add(struct recording *recording, const struct sample *sample)
{
	array_push(&recording->storage->pending, *sample);
	if (recording->storage->pending.count >= SAMPLES_A_CHUNK)
		writer_flush(recording, NULL);
}

uint64_t writer_size(const struct recording *recording)
{
	return recording->storage->file.size;
}

static void copy_chunk(struct storage *draft, struct storage *old, struct chunk chunk)
{
	chunk = chunk_copy(&draft->file, &old->file, chunk);
	if (chunk.header.kind == CHUNK_SAMPLES)
		array_push(&draft->sample_chunks, chunk);
}

#define for_each_chunk(each, file)                                         \
	for (struct chunk each = { .offset = sizeof(struct file_header) }; \
	     chunk_read_header(file, (each).offset, &(each)); (each).offset = chunk_end(&(each)))

static bool replace_original(struct storage *draft, GError **error)
{
	return !draft->original ||
	       (storage_sync_draft(draft, error) && storage_rename_draft(draft, error));
}

/* Replaces a finished file by a copy without its side files, if that can be done. */
static void shed_side_files(struct recording *recording)
{
	struct storage *old = recording->storage;
	uint64_t side_bytes =
		old->file.bytes_of[CHUNK_SIDE_BYTES] + old->file.bytes_of[CHUNK_SIDE_USE];
	struct storage *draft = side_bytes ? storage_begin_draft(old, recording->path) : NULL;

	if (!draft)
		return;
	for_each_chunk(chunk, &old->file)
		if (chunk.header.kind != CHUNK_SIDE_BYTES && chunk.header.kind != CHUNK_SIDE_USE)
			copy_chunk(draft, old, chunk);
	if (draft->file.write_error || draft->file.size != old->file.size - side_bytes ||
	    !replace_original(draft, NULL)) {
		storage_free(draft);
		return;
	}
	storage_take_totals(draft, old);
	recording->storage = draft;
	storage_free(old);
}

bool writer_finish(struct recording *recording, GError **error)
{
	struct storage *storage = recording->storage;

	if (!writer_flush(recording, error))
		return false;
	if (storage->in_memory)
		return true;
	if (recording->named) {
		write_tables(recording, WITH_NAMES);
		chunk_write_bytes(&storage->file, CHUNK_NAMES_END, "", 0);
	}
	storage_write_totals(storage);
	chunk_write_bytes(&storage->file, CHUNK_END, "", 0);
	if (!writer_flush(recording, error) || !replace_original(storage, error))
		return false;
	if (recording->named)
		shed_side_files(recording);
	return true;
}

/*
 * Tables that were written while sampling never change, so they are copied as they are stored, with
 * whatever a later version put in and among them. What follows may refer to the old names.
 */
static void copy_tables(struct storage *draft, struct storage *old)
{
	for_each_chunk(chunk, &old->file) {
		enum chunk_time written = schema_of(chunk.header.kind)->written;

		if (written == WITH_NAMES || chunk.header.kind == CHUNK_NAMES_END)
			break;
		if (written == WHILE_SAMPLING || chunk.header.kind >= CHUNK_KINDS)
			copy_chunk(draft, old, chunk);
	}
}

struct copy {
	struct recording *recording;
	void (*change)(void *context, struct sample *sample);
	void *context;
};

static void copy_samples(void *context, const struct sample *samples, size_t count)
{
	const struct copy *copy = context;

	for (size_t i = 0; i < count; i++) {
		struct sample sample = samples[i];

		if (copy->change)
			copy->change(copy->context, &sample);
		if (sample.count)
			writer_add(copy->recording, &sample);
	}
}

bool writer_rewrite(struct recording *recording,
		    void (*change)(void *context, struct sample *sample), void *context,
		    GError **error)
{
	struct storage *old = recording->storage;
	bool for_reading = change && !old->writing;

	/* A collector would go on writing to the file that this one displaces. */
	if (!for_reading && recording->info.incomplete && flock(old->file.fd, LOCK_EX | LOCK_NB) &&
	    errno == EWOULDBLOCK)
		return fail(error, "%s is still being recorded; run `sepctl stop` first",
			    recording->path);

	struct storage *draft = for_reading ? storage_begin_in_memory(false)
					    : storage_begin_draft(old, recording->path);
	struct copy copy = { .recording = recording, .change = change, .context = context };
	/* A finished file has its totals. Decoding its samples makes resolving gcc 22% slower. */
	bool as_stored = !change && !old->writing && !recording->info.incomplete;

	if (!draft)
		return fail_errno(error, "cannot rewrite %s", recording->path);
	recording->storage = draft;
	if (!draft->in_memory) {
		write_facts(recording);
		copy_tables(draft, old);
	}
	for (uint32_t i = 0; as_stored && i < old->sample_chunks.count; i++)
		copy_chunk(draft, old, old->sample_chunks.items[i]);

	bool copied = (as_stored || storage_scan(old, recording, copy_samples, &copy, error)) &&
		      writer_flush(recording, error);

	if (copied && as_stored)
		storage_take_totals(draft, old);
	recording->storage = copied ? draft : old;
	storage_free(copied ? old : draft);
	return copied;
}

static bool leads_to(const char *path, int fd)
{
	struct stat named, held;

	return path && !stat(path, &named) && !fstat(fd, &held) && named.st_dev == held.st_dev &&
	       named.st_ino == held.st_ino;
}

bool recording_locate(struct recording *recording)
{
	int fd = recording->storage->file.fd;

	/* A rewrite has no name yet, and will take the path. */
	if (recording->storage->original || leads_to(recording->path, fd))
		return true;

	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
	g_autofree char *present = g_file_read_link(link, NULL);

	/* NFS keeps a deleted file under such a name, until it is closed. */
	if (!leads_to(present, fd) || g_str_has_prefix(basename(present), ".nfs"))
		return false;
	g_free(recording->path);
	recording->path = g_steal_pointer(&present);
	return true;
}

bool recording_move(struct recording *recording, int fd, const char *path)
{
	int old = recording->storage->file.fd;
	off_t copied = 0;
	ssize_t sent;

	flock(fd, LOCK_EX | LOCK_NB); /* see writer_rewrite */
	while ((sent = sendfile(fd, old, &copied, 1 << 30)) > 0)
		continue;
	if (sent < 0 || dup3(fd, old, O_CLOEXEC) < 0)
		return false;
	g_free(recording->path);
	recording->path = g_strdup(path);
	return true;
}
