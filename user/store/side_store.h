/*
 * Side files inside an unfinished recording, so that JIT code can be named if the collector is
 * killed. Each is a stream, under a key of the caller's, that grows as the file does. A finished
 * recording has none of them.
 */
#pragma once

#include "store/recording.h"

/* Streams stop growing once they take this much of the recording's file. */
#define MOST_SIDE_STORE_BYTES (UINT64_C(256) << 20)

struct side_store {
	struct recording *recording;
	uint64_t most_bytes;
};

/* Each makes a stream hold these contents, by writing what is new in them. */
void side_store_file(const struct side_store *store, uint64_t key, int fd, uint64_t size);
void side_store_bytes(const struct side_store *store, uint64_t key, const void *bytes, size_t size);

/* Says once that a stream is a side file as described; `contents` and `root` are not used. */
void side_store_use(const struct side_store *store, uint64_t key, const struct side_file *file);
