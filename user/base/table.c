#include "base/table.h"

#include "base/memory.h"

static void place(struct table_index *index, struct table_slot slot)
{
	uint32_t at = slot.hash;

	while (index->slots[at & index->mask].row_plus_one)
		at++;
	index->slots[at & index->mask] = slot;
}

static void widen(struct table_index *index, uint32_t count)
{
	struct table_index old = *index;
	uint64_t size = 64;

	while (size < 2 * (uint64_t)count + 8)
		size *= 2;
	index->slots = g_new0(struct table_slot, size);
	index->mask = size - 1;
	for (uint64_t i = 0; old.slots && i <= old.mask; i++)
		if (old.slots[i].row_plus_one)
			place(index, old.slots[i]);
	g_free(old.slots);
	memory_freed(old.mask * sizeof(*old.slots));
}

void table_index_rows(struct table_index *index, const void *rows, uint32_t count, size_t row_size,
		      size_t key_size)
{
	if (count - index->skipped >= index->mask / 2)
		widen(index, count - index->skipped);
	for (uint32_t row = index->rows; row < count; row++) {
		uint32_t hash = table_hash((const char *)rows + row * row_size, key_size);

		place(index, (struct table_slot){ .hash = hash, .row_plus_one = row + 1 });
	}
	index->rows = count;
}
