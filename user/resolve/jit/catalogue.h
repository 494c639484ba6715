/* All that was announced for one process, by address and time. */
#pragma once

#include "resolve/dotnet/nettrace.h"
#include "resolve/jit/announcement.h"
#include "store/side_file.h"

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
