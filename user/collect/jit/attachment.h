/*
 * A conversation with a runtime that was started without our settings. Each has a thread, since
 * the collector must never wait for another process.
 */
#pragma once

#include "collect/jit/host.h"
#include "store/side_file.h"

struct attachment;

/* Runs until the attachment is told to end or the runtime does. Returns why it failed, or NULL. */
typedef const char *attach_function(struct attachment *attachment);
attach_function dotnet_attach, jvm_attach;

struct attachment {
	const struct host *host;
	int ending; /* becomes readable when it is time to take a last look and leave */
	side_file_list files;
	attach_function *run;
	GThread *thread;
};

struct attachment *attachment_begin(attach_function *run, const struct host *host);
/* Returns at once, so that many can end together. */
void attachment_ask_to_end(struct attachment *attachment);
/* Waits for that, moves its files to `files`, and frees it. Returns why it failed, or NULL. */
const char *attachment_end(struct attachment *attachment, side_file_list *files);

/* For the thread: keeps a file, and takes the reference. */
void attachment_keep(struct attachment *attachment, enum side_kind kind, GBytes *contents,
		     uint64_t time);

/* Snapshots grow rarer: a runtime compiles less as time goes on. */
enum { FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 30000 };

static inline int attachment_next_pause(int pause)
{
	return MIN(2 * pause, LONGEST_PAUSE_MS);
}
