#include "base/array.h"

#include "base/error.h"
#include "base/memory.h"

void *array_grow(void *items, uint32_t *capacity, size_t needed, size_t item_size)
{
	if (needed > UINT32_MAX) {
		say("a table has outgrown its limit of %u rows", UINT32_MAX);
		exit(ERROR_FAILED);
	}

	size_t outgrown = *capacity * item_size;

	*capacity = CLAMP((size_t)*capacity * 2, MAX(needed, 8), UINT32_MAX);
	return memory_grow(items, outgrown, *capacity, item_size);
}

void *array_set_count(void *items, uint32_t *count, uint32_t *capacity, size_t wanted,
		      size_t item_size)
{
	if (wanted > *capacity)
		items = array_grow(items, capacity, wanted, item_size);
	if (wanted > *count)
		memset((char *)items + *count * item_size, 0, (wanted - *count) * item_size);
	*count = wanted;
	return items;
}
