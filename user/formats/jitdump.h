/* The layout of a jitdump, as perf defines it, and the two records that our JVM agent adds. */
#pragma once

#include "base/cursor.h"

#define MOST_JITDUMP_BYTES (UINT64_C(1) << 30)

enum { JITDUMP_MAGIC = 0x4A695444, JITDUMP_VERSION = 1 };
enum { JITDUMP_CYCLE_COUNTER = 1 /* a header flag: records are not stamped by the clock */ };

/* What V8, and no other writer, leaves in the header's spare field. */
#define JITDUMP_V8_SPARE 0xDEADBEEF

struct jitdump_header {
	uint32_t magic, version, size, machine, spare, pid;
	uint64_t time, flags;
};

enum jitdump_type {
	JITDUMP_LOAD = 0,
	JITDUMP_MOVE = 1,
	/* For the next load: u64 address, count; each u64 address, u32 line, column, a path. */
	JITDUMP_LINES = 2,
	JITDUMP_CLOSE = 3,
	JITDUMP_UNWINDING = 4, /* for the next load */

	/* A name and a path. Functions are numbered from 0 in the order of these records. */
	JITDUMP_FUNCTION = 0x73657001,
	/*
	 * For the next load, ranges in address order. Each is u32 end offset, u32 depth, then
	 * for each frame, innermost first, u32 function and u32 line.
	 */
	JITDUMP_FRAMES,
};

struct jitdump_record {
	uint32_t type, size; /* the size includes this head */
	uint64_t time;
};

/* The name and the code follow. */
struct jitdump_load {
	uint32_t pid, tid;
	uint64_t mapped_address, address, size, index;
};

struct jitdump_move {
	uint32_t pid, tid;
	uint64_t mapped_address, old_address, new_address, size, index;
};

/* An .eh_frame follows, and then its .eh_frame_hdr. */
struct jitdump_unwinding {
	uint64_t size /* of both */, index_size, mapped_size;
};

static inline bool jitdump_header_is_sound(const struct jitdump_header *header)
{
	return header->magic == JITDUMP_MAGIC && header->size >= sizeof(*header);
}

/* Takes the next record. Fails at the end, and at a torn record, which overruns the cursor. */
static inline bool jitdump_next(struct cursor *file, struct jitdump_record *head,
				struct cursor *payload)
{
	if (!cursor_left(file))
		return false;
	cursor_copy(file, head, sizeof(*head));
	/* A size that is too small wraps, and so overruns too. */
	*payload = cursor_split(file, head->size - sizeof(*head));
	return !file->overrun;
}
