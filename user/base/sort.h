/* Sorting and searching arrays whose items begin with a uint64_t key, such as an address. */
#pragma once

#include "base/array.h"

/* Stable. A radix sort: with qsort, reports on the perf.data of Python or javac take 11% longer. */
#define array_sort_by_first(array) \
	sort_by_first((array)->items, (array)->count, sizeof(*(array)->items))

/* How many items of a sorted array have a key up to and including `key`. */
#define array_count_up_to(array, key) \
	count_up_to((array)->items, (array)->count, sizeof(*(array)->items), key)

void sort_by_first(void *items, size_t count, size_t item_size);

static inline uint64_t sort_key(const void *items, size_t i, size_t item_size)
{
	return *(const uint64_t *)((const char *)items + i * item_size);
}

static inline uint32_t count_up_to(const void *items, uint32_t count, size_t item_size,
				   uint64_t key)
{
	uint32_t low = 0;

	while (low < count) {
		uint32_t middle = low + (count - low) / 2;

		if (sort_key(items, middle, item_size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}
