/*
 * A conversation with a runtime that was started without our settings. Each has a thread, since
 * the collector must never wait for another process.
 */
#pragma once

#include <pthread.h>

#include "store/side_file.h"
#include "system/host.h"

struct attachment;

/* Runs until the attachment is told to end or the runtime does. Returns why it failed, or NULL. */
typedef const char *attach_function(struct attachment *attachment);

struct attachment {
	const struct host *host;
	int ending; /* becomes readable when it is time to take a last look and leave */
	pthread_mutex_t lock; /* of `files` */
	ARRAY(struct attached_file) files;
	attach_function *run;
	GThread *thread;
};

/* Starts the thread. `host` must outlive the result. */
struct attachment *attachment_begin(attach_function *run, const struct host *host);
/* Returns at once, so that many can end together. */
void attachment_ask_to_end(struct attachment *attachment);
/*
 * Waits for that, adds its files to `files` if that is given, and frees it. Returns why it failed,
 * or NULL. `attachment` may be NULL.
 */
const char *attachment_end(struct attachment *attachment, uint32_t module, side_file_list *files);
/* Stores what it has so far, but for copies of memory, under keys from `first_key` up. */
void attachment_save(struct attachment *attachment, uint32_t module, uint64_t first_key,
		     const struct side_store *store);

/* For the thread: begins a file, and returns its number. */
uint32_t attachment_add_file(struct attachment *attachment, enum side_kind kind, uint64_t time);
/* Returns false once the file is as large as it may be. */
bool attachment_append(struct attachment *attachment, uint32_t file, const void *bytes,
		       size_t size);

/* Snapshots grow rarer: a runtime compiles less as time goes on. */
enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 30000 };

static inline int attachment_next_pause(int pause)
{
	return MIN(2 * pause, LONGEST_PAUSE_MS);
}
