/* One address space at one moment. A zeroed space is empty. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "store/tables.h"

struct mapping {
	uint64_t start, end;
	uint64_t offset; /* of `start` in its module */
	uint32_t module;
	/* Set while the mapping waits to be matched with a file, which a reducer's file set owns.
	 */
	struct unopened *unopened;
	const char *area; /* "[heap]" or "[stack]", where anonymous memory is one of those */
	bool executable;
	bool jit; /* its module is that of whichever process it is in */
};

struct space {
	ARRAY(struct mapping) mappings; /* sorted, and none overlaps another */
	uint32_t last_found;
};

/* Replaces whatever lay in its range. */
void space_map(struct space *space, const struct mapping *mapping);
void space_unmap(struct space *space, uint64_t start, uint64_t end);
void space_copy(struct space *space, const struct space *from);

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

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}
