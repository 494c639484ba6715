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

	TABLE(struct tenancy) tenancies;
	ARRAY(uint32_t) tenants, scratch;
};

/* The pieces of code that have been at an address, oldest first. Valid until the next call. */
struct tenants {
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
struct tenants catalogue_tenants(struct catalogue *catalogue, uint64_t address);

/* Which was there at a time: the last one announced by then, or else the first. Unknown if
 * one replaced another at about that time. */
enum { TENANT_UNKNOWN = UINT16_MAX };
uint32_t catalogue_tenant_at(const struct catalogue *catalogue, struct tenants tenants,
			     uint64_t time);

/* Whether any of a piece's addresses was ever another's. */
bool catalogue_is_contested(struct catalogue *catalogue, uint32_t row);

/* The code of a piece that is not contested, from the copy of memory; else NULL. */
const uint8_t *catalogue_copied_code(const struct catalogue *catalogue,
				     const struct announcement *piece);
