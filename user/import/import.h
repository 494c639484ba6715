/* What the parts of the perf.data reader share. */
#pragma once

#include <zstd.h>

#include "collect/perf/decode.h"
#include "reduce/reducer.h"
#include "store/writer.h"

struct imported_event {
	struct perf_stream stream;
	char *name; /* NULL until the file gives one */
	uint32_t shown_as; /* a string: its event type's name, without the number of a namesake */
	bool begun; /* it has had a sample of its own */
};

/* What an event's counter read at its last sample. */
struct last_count {
	uint64_t id, tid;
	uint64_t value;
};

/* One file of records. There are several in the directory of `perf record --threads`. */
struct perf_part {
	char *path;
	GMappedFile *file;
	struct cursor records;
	size_t released; /* the bytes whose pages have been given back */
	uint64_t last_time;
	bool damaged;
	ZSTD_DCtx *expander;
	size_t wanted; /* the bytes that it asks for next */
	ARRAY(uint8_t) expanded; /* what is left of the last compressed record */
};

/* Samples that the file lacks, by who says so. */
struct perf_losses {
	uint64_t announced; /* by the kernel, once a full buffer has room again */
	uint64_t summed; /* by perf at the end: the same ones, and any that were never announced */
	uint64_t discarded; /* precise samples that the kernel could not give to one event */
	uint64_t filtered; /* by `perf record --filter` */
	uint64_t throttlings;
};

struct perf_import {
	struct recording *recording;
	struct reducer *reducer;
	const struct search_paths *search;
	ARRAY(struct imported_event) events;
	GHashTable *events_by_id; /* 1 + the position */
	GHashTable *build_ids; /* GBytes, by path */
	uint64_t began, ended; /* the file's wall-clock times of creation and last write */
	bool keeps_stacks;
	bool same_boot, is_directory, kernel_is_32_bit;
	bool has_tracer, has_trace; /* an event such as Intel PT, and what it wrote */
	const char *other_architecture; /* NULL for x86 */

	struct perf_losses losses;
	struct perf_decoded decoded;
	uint64_t first_time, last_time, last_round;
	TABLE(struct last_count) counts;
	ARRAY(struct perf_part) parts;
	struct perf_part *part; /* the one that is being read */
};

/* The reducer knows the kernel's addresses by their top bit, which a 32-bit kernel's lack. */
static inline uint64_t widen_kernel_address(uint64_t address)
{
	return address && address <= UINT32_MAX ? address | ~(uint64_t)UINT32_MAX : address;
}

/* header.c: what the file says of itself. */
bool perf_import_event(struct perf_import *import, struct cursor attributes, struct cursor ids);
void perf_import_feature(struct perf_import *import, uint64_t feature, struct cursor bytes);
void perf_import_build_id(struct perf_import *import, uint16_t misc, struct cursor body);
void perf_import_event_update(struct perf_import *import, struct cursor body);
struct imported_event *perf_import_find(struct perf_import *import, uint64_t id);

/* records.c: reads all the parts, in time order. Damage leaves the recording incomplete. */
void perf_import_records(struct perf_import *import);

/* samples.c: prepares for an event's first sample; hands on the one that was just decoded. */
void perf_import_begin_event(struct perf_import *import, struct imported_event *event);
void perf_import_sample(struct perf_import *import, const struct imported_event *event,
			uint16_t misc);

/* maps.c: puts a RECORD_MAP into our terms and hands it on. */
void perf_import_map(struct perf_import *import, struct record record);
