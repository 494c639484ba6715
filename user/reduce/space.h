/* One address space at one moment. A zeroed space is empty. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "reduce/record.h"

struct mapping {
	uint64_t start, end;
	uint64_t offset; /* of `start` in its module */
	uint32_t module;
	struct unopened *unopened; /* set until it is matched with a file; the module set's */
	const char *area; /* "[heap]" or "[stack]", where anonymous memory is one of those */
	bool executable;
	bool jit; /* its module is that of whichever process last looked it up */

	/* For reduce/changed_code.c. */
	uint8_t tries;
	uint32_t beneath; /* the module whose code anonymous memory has replaced */
	uint64_t beneath_shift; /* from an address to its offset in that */
	uint64_t announced;
};

struct space {
	ARRAY(struct mapping) mappings; /* sorted, and none overlaps another */
	uint32_t *sharers; /* how many spaces have these very mappings; NULL for this one alone */
	uint64_t version; /* spaces with the same one have the same mappings */
	uint32_t last_found;
	bool watched; /* its code may change with no record to say so */
};

/* Replaces whatever lay in its range. */
void space_map(struct space *space, const struct mapping *mapping);
void space_unmap(struct space *space, uint64_t start, uint64_t end);
/* The two share their mappings until either changes. `space` must be empty. */
void space_fork(struct space *space, struct space *parent);
/* Must precede a change to a mapping that holds for this space alone. Mappings may move. */
void space_unshare(struct space *space);
void space_clear(struct space *space);

/* Its part of a roll (see store/roll.h), for only one of the spaces that share mappings. */
struct roll;
void space_visit_rows(struct space *space, const struct roll *roll);

/* The first mapping that ends above the address, or NULL. */
struct mapping *space_first_above(struct space *space, uint64_t address);
struct mapping *space_search(struct space *space, uint64_t address);

/* NULL if nothing is mapped there. */
static inline struct mapping *space_find(struct space *space, uint64_t address)
{
	if (space->last_found < space->mappings.count) {
		struct mapping *last = &space->mappings.items[space->last_found];

		if (address >= last->start && address < last->end)
			return last;
	}
	return space_search(space, address);
}

static inline struct location mapping_location(const struct mapping *mapping, uint64_t address,
					       uint16_t flags)
{
	return (struct location){ .offset = address - mapping->start + mapping->offset,
				  .module = mapping->module,
				  .flags = flags };
}
