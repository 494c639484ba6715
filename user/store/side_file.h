/*
 * What runtimes wrote about their JIT code, on its way from the collector to naming. A finished
 * recording keeps only the names, lines and bytes of what was sampled; see also side_store.h.
 */
#pragma once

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
	uid_t author; /* who chose the source paths in it; see resolve/source_rights.h */
};

typedef ARRAY(struct side_file) side_file_list;

/* Adds a copy, which has its own reference to the contents and its own descriptor. */
void side_files_add(side_file_list *list, const struct side_file *file);
void side_files_free(side_file_list *list);
