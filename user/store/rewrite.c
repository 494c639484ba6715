#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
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

struct storage *storage_begin_draft(const struct recording *recording)
{
	const struct storage *old = recording->storage;

	if (old->in_memory) {
		int fd = memfd_create("recording", MFD_CLOEXEC);

		return fd < 0 ? NULL : storage_begin(fd, true, old->timed);
	}

	g_autofree char *original = realpath(recording->path, NULL);
	g_autofree char *draft = original ? g_strconcat(original, ".XXXXXX", NULL) : NULL;
	int fd = draft ? mkostemp(draft, O_CLOEXEC) : -1;
	struct stat status;

	if (fd < 0)
		return NULL;
	flock(fd, LOCK_EX | LOCK_NB); /* a rolling collector goes on in this file */
	if (!fstat(old->file.fd, &status) && !fchown(fd, status.st_uid, status.st_gid))
		fchmod(fd, status.st_mode & ACCESSPERMS);

	struct storage *storage = storage_begin(fd, false, true);

	storage->draft = g_steal_pointer(&draft);
	storage->original = g_steal_pointer(&original);
	return storage;
}

bool writer_rewrite(struct recording *recording,
		    void (*change)(void *context, struct sample *sample), void *context,
		    GError **error)
{
	/* A collector would go on writing to the file that this one displaces. */
	if (!recording->complete && flock(recording->storage->file.fd, LOCK_EX | LOCK_NB) &&
	    errno == EWOULDBLOCK)
		return fail(error, "%s is still being recorded; run `sepctl stop` first",
			    recording->path);

	struct storage *old = recording->storage, *draft = storage_begin_draft(recording);
	struct copy copy = { recording, change, context };

	if (!draft)
		return fail_errno(error, "cannot rewrite %s", recording->path);
	recording->storage = draft;

	bool copied = storage_scan(old, recording, copy_samples, &copy, error) &&
		      writer_flush(recording, error);

	recording->storage = copied ? draft : old;
	storage_free(copied ? old : draft);
	return copied;
}

bool storage_replace_original(struct storage *storage, GError **error)
{
	if (!storage->draft)
		return true;
	if (fsync(storage->file.fd) || rename(storage->draft, storage->original))
		return fail_errno(error, "cannot replace %s", storage->original);
	g_clear_pointer(&storage->draft, g_free);
	return true;
}
