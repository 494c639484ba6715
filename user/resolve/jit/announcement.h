/*
 * What a runtime said about its code, in one form for all side files. Pointers lead into the
 * file's bytes; names and lines are decoded only for the code that was sampled.
 */
#pragma once

#include "base/array.h"
#include "base/span.h"

/* Images keep a tag above an address, so code must lie below this. */
#define JIT_ADDRESS_LIMIT (UINT64_C(1) << 48)

struct announcement {
	uint64_t address;
	uint64_t time; /* 0 if unknown */
	uint64_t latest_time; /* if it is known only to have come between `time` and this; else 0 */
	uint32_t size;
	uint32_t order; /* of two with the same time, the greater is the later */
	struct span name; /* with no NUL */
	const uint8_t *code; /* or NULL */

	struct span lines; /* the payload of a JITDUMP_LINES record */
	struct span frames; /* or that of a JITDUMP_FRAMES record */
	uint32_t first_function; /* where its file's functions begin in `functions` */
	const struct managed_method *method; /* what EventPipe said of it, or NULL */
	bool name_is_utf16; /* only EventPipe has named it, and `name` is the method's own */
	bool is_reserve; /* a block that smaller bodies are cut from later */
};

struct announced_function {
	const char *name, *file;
};

struct announcements {
	ARRAY(struct announcement) code;
	ARRAY(struct announced_function) functions;
};

/* Adds a body, unless it is empty, nameless or out of range. */
void announce(struct announcements *all, struct announcement code, uint64_t size);
void announcements_free(struct announcements *all);

/* Each parser takes what is whole and leaves the rest. The bytes must outlive the result. */

/* Lines of "ADDRESS SIZE NAME", all stamped with `time`. */
void perf_map_parse(struct announcements *all, const void *bytes, size_t size, uint64_t time);

enum jitdump_state { JITDUMP_WHOLE, JITDUMP_TORN, JITDUMP_UNREADABLE };
enum jitdump_state jitdump_parse(struct announcements *all, const void *bytes, size_t size);
