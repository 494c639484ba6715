/* All that was announced for one process, by address and time. */
#pragma once

#include "resolve/dotnet/nettrace.h"
#include "store/side_file.h"

/*
 * What a runtime said about its code, in one form for all side files. Pointers lead into the
 * file's bytes; names and lines are decoded only for the code that was sampled.
 */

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

struct catalogue {
	struct announcements all; /* sorted by address once sealed */
	struct nettrace trace;
	uint64_t *reach; /* an implicit search tree: the furthest end under each row */
	uint64_t last_snapshot;
	struct span memory; /* a SIDE_MEMORY */
	uint64_t memory_time;
	uint64_t torn_at; /* the last time in a jitdump whose end is missing; else 0 */
	bool has_unreadable_file;

	/* Worked out once, since each sample asks, and an address may have had thousands of bodies.
	 */
	TABLE(struct history) histories;
	ARRAY(uint32_t) versions, scratch;
};

/* The bodies that have been at an address, oldest first. Valid until the next call. */
struct versions {
	const uint32_t *rows; /* of all.code */
	uint32_t count;
	bool is_guess; /* several were announced with no times, and only the last is listed */
};

/* The file's contents must outlive the catalogue. Without `timed`, its times are ignored. */
void catalogue_add(struct catalogue *catalogue, const struct side_file *file, bool timed);
/* Call after the last file and before the first question. */
void catalogue_seal(struct catalogue *catalogue);
void catalogue_free(struct catalogue *catalogue);

/* What several files, or one file several times, said of the same code is made one here. */
struct versions catalogue_versions(struct catalogue *catalogue, uint64_t address);

/*
 * Which of `versions` was there at a time: the last one announced by then, or else the first.
 * VERSION_UNKNOWN if one replaced another at about that time.
 */
enum { VERSION_UNKNOWN = UINT16_MAX };
uint32_t catalogue_version_at(const struct catalogue *catalogue, struct versions versions,
			      uint64_t time);

/* Whether any of a body's addresses was ever another's. */
bool catalogue_is_reused(struct catalogue *catalogue, uint32_t row);

/* The code of a body that shares no address, from the copy of memory; else NULL. */
const uint8_t *catalogue_copied_code(const struct catalogue *catalogue,
				     const struct announcement *body);
