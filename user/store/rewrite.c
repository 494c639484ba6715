#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/storage.h"
#include "store/writer.h"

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

static struct storage *begin_in_memory(bool timed)
{
	int fd = memfd_create("recording", MFD_CLOEXEC);

	return fd < 0 ? NULL : storage_begin(fd, true, timed);
}

struct storage *storage_begin_draft(const struct recording *recording)
{
	const struct storage *old = recording->storage;

	if (old->in_memory)
		return begin_in_memory(old->timed);

	g_autofree char *original = realpath(recording->path, NULL);
	struct draft draft = { 0 };
	int fd = original ? draft_open(&draft, original) : -1;
	struct stat status;

	if (fd < 0) {
		draft_free(&draft);
		return NULL;
	}
	flock(fd, LOCK_EX | LOCK_NB); /* a rolling collector goes on in this file */
	if (!fstat(old->file.fd, &status) && !fchown(fd, status.st_uid, status.st_gid))
		fchmod(fd, status.st_mode & ACCESSPERMS);

	struct storage *storage = storage_begin(fd, false, true);

	storage->draft = draft;
	storage->original = g_steal_pointer(&original);
	return storage;
}

/* Samples that do not change need not be decoded, and a finished file has any totals it deserves.
 */
static bool copy_as_stored(struct recording *recording, struct storage *old, GError **error)
{
	struct storage *draft = recording->storage;

	if (!writer_flush(recording, error))
		return false;
	for_each(chunk, &old->sample_chunks) {
		array_push(&draft->sample_chunks, chunk_copy(&draft->file, &old->file, *chunk));
		draft->sample_rows += chunk->header.rows;
	}
	for_each(sum, &old->point_sums)
		array_push(&draft->point_sums, *sum);
	draft->has_totals = old->has_totals;
	for_each(total, &old->totals)
		array_push(&draft->totals, *total);
	return true;
}

bool writer_rewrite(struct recording *recording,
		    void (*change)(void *context, struct sample *sample), void *context,
		    GError **error)
{
	struct storage *old = recording->storage;
	bool for_reading = change && !old->writing;

	/* A collector would go on writing to the file that this one displaces. */
	if (!for_reading && !recording->complete && flock(old->file.fd, LOCK_EX | LOCK_NB) &&
	    errno == EWOULDBLOCK)
		return fail(error, "%s is still being recorded; run `sepctl stop` first",
			    recording->path);

	struct storage *draft =
		for_reading ? begin_in_memory(true) : storage_begin_draft(recording);
	struct copy copy = { recording, change, context };

	if (!draft)
		return fail_errno(error, "cannot rewrite %s", recording->path);
	recording->storage = draft;

	bool copied = !change && recording->complete && !old->writing
			      ? copy_as_stored(recording, old, error)
			      : storage_scan(old, recording, copy_samples, &copy, error);

	copied = copied && writer_flush(recording, error);
	recording->storage = copied ? draft : old;
	storage_free(copied ? old : draft);
	return copied;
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

bool storage_replace_original(struct storage *storage, GError **error)
{
	return !storage->original ||
	       (storage_sync_draft(storage, error) && storage_rename_draft(storage, error));
}

static bool copy_all_but_side_files(struct storage *draft, struct storage *old)
{
	struct chunk chunk;

	for (uint64_t at = sizeof(struct file_header); at < old->file.size;
	     at = chunk_end(&chunk)) {
		if (!chunk_read_header(&old->file, at, &chunk))
			return false;
		if (chunk.header.kind == CHUNK_SIDE_BYTES || chunk.header.kind == CHUNK_SIDE_USE)
			continue;

		struct chunk copy = chunk_copy(&draft->file, &old->file, chunk);

		if (chunk.header.kind == CHUNK_SAMPLES)
			array_push(&draft->sample_chunks, copy);
	}
	return !draft->file.write_error;
}

void storage_shed_side_files(struct recording *recording)
{
	struct storage *old = recording->storage;
	bool has_any = old->side.streams.count || old->side.uses.count;
	struct storage *draft = has_any ? storage_begin_draft(recording) : NULL;

	if (draft && copy_all_but_side_files(draft, old) && storage_replace_original(draft, NULL)) {
		struct storage copied = *draft;

		draft->file = old->file;
		draft->sample_chunks = old->sample_chunks;
		old->file = copied.file;
		old->sample_chunks = copied.sample_chunks;
	}
	storage_free(draft);
}
