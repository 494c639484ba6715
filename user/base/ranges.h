/* Address ranges, which may nest or overlap, each with a number. A zeroed set is empty. */
#pragma once

#include <stdbool.h>

#include "base/array.h"

struct range {
	uint64_t start, end;
	uint64_t value;
	uint32_t outer; /* one more than the position of the nearest earlier one that ends later */
};

struct ranges {
	ARRAY(struct range) list;
};

/* An empty range is left out. */
static inline void ranges_add(struct ranges *ranges, uint64_t start, uint64_t end, uint64_t value)
{
	if (start < end)
		array_push(&ranges->list, (struct range){ start, end, value });
}

static inline void ranges_free(struct ranges *ranges)
{
	array_free(&ranges->list);
}

/* Call between adding and searching. Ranges with one start keep their order. */
void ranges_sort(struct ranges *ranges);

/* Of the ranges that hold the address, the one that starts last; or NULL. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);

/* The highest end of those that start at or below the address, or 0. */
uint64_t ranges_reach(const struct ranges *ranges, uint64_t address);

/* The first start above the address, or UINT64_MAX. */
uint64_t ranges_next_start(const struct ranges *ranges, uint64_t address);
