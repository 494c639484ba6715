/*
 * What runtimes wrote about their JIT code, on its way from the collector to naming. A finished
 * recording keeps only the names, lines and bytes of what was sampled.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/array.h"

enum side_kind {
	SIDE_JITDUMP,
	SIDE_NETTRACE,
	SIDE_PERF_MAP,
	SIDE_MEMORY, /* our copy of the code itself: each side_region is followed by its bytes */
};

struct side_region {
	uint64_t address, size;
};

struct side_file {
	uint32_t module; /* a MODULE_JIT row */
	enum side_kind kind;
	GBytes *contents;
	uint64_t time; /* of a snapshot: when it was taken */
	uint64_t until; /* records stamped later are not this process's: it had forked off */
	int root; /* the root directory for the paths in a nettrace; -1 for ours */
	uid_t author; /* who chose the source paths in it; see resolve/sources.h */
};

typedef ARRAY(struct side_file) side_file_list;

/* Adds a copy, which has its own reference to the contents and its own descriptor. */
void side_files_add(side_file_list *list, const struct side_file *file);
void side_files_free(side_file_list *list);

/*
 * Side files inside an unfinished recording, so that JIT code can be named if the collector is
 * killed. Each is a stream, under a key of the caller's, that grows as the file does. A finished
 * recording has none of them.
 */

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
