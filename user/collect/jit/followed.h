/*
 * One side file, held open while its runtime runs. A program that the process execs writes to
 * the same name, and may do so before we hear of it, so small files are copied as they grow.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct file_copy {
	GBytes *contents;
	uint64_t modified; /* as the file says */
	uint64_t written_by; /* on our clock: a time by which all of it had been written */
};

/* The next program may write several times before the news of its exec is read. */
enum { KEPT_COPIES = 6 };

struct followed {
	char *name; /* NULL until it is found; a zeroed structure is one that is not */
	int directory, fd;
	bool is_ours; /* it was written for us, and no longer has a name */
	bool refused;
	struct file_copy copies[KEPT_COPIES]; /* the newest first */
};

/* Looks for the file unless it is open already. One last written before `since` is stale. */
bool followed_find(struct followed *file, int directory, const char *name, uid_t owner,
		   uint64_t since);
/* Whether the file's first few kilobytes hold this text. */
bool followed_mentions(const struct followed *file, const char *text);
/* Removes its name, which leaves nothing behind however the runtime and sepctl end. */
void followed_adopt(struct followed *file);
/* Takes a copy if the file is small and has changed. */
void followed_refresh(struct followed *file);

/* How much of it is to be read now. */
uint64_t followed_size(const struct followed *file);
/* What it held at `time`, as far as that is known. The caller owns the contents, if any. */
struct file_copy followed_contents(struct followed *file, uint64_t time);
/* Node 18 makes its map anew for a worker, if the first has been adopted by then. */
void followed_remove_remade(const struct followed *file, uid_t owner);
void followed_close(struct followed *file);
