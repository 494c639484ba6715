#include "reduce/space.h"

#include "store/roll.h"

#include <string.h>

/* The first mapping that ends above the address. */
static uint32_t first_reaching(const struct space *space, uint64_t address)
{
	uint32_t low = 0, high = space->mappings.count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (space->mappings.items[middle].end > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

struct mapping *space_first_above(struct space *space, uint64_t address)
{
	uint32_t at = first_reaching(space, address);

	return at < space->mappings.count ? &space->mappings.items[at] : NULL;
}

struct mapping *space_search(struct space *space, uint64_t address)
{
	uint32_t at = first_reaching(space, address);

	if (at == space->mappings.count || space->mappings.items[at].start > address)
		return NULL;
	space->last_found = at;
	return &space->mappings.items[at];
}

static void replace_range(struct space *space, uint64_t start, uint64_t end,
			  const struct mapping *with)
{
	if (start >= end)
		return;
	space_unshare(space);
	array_reserve(&space->mappings, 2);

	struct mapping *items = space->mappings.items, pieces[3];
	uint32_t first = first_reaching(space, start), last = first, count = 0;

	while (last < space->mappings.count && items[last].start < end)
		last++;
	if (first < last && items[first].start < start) {
		pieces[count] = items[first];
		pieces[count++].end = start;
	}
	if (with)
		pieces[count++] = *with;
	if (first < last && items[last - 1].end > end) {
		pieces[count] = items[last - 1];
		pieces[count].offset += end - pieces[count].start;
		pieces[count++].start = end;
	}
	memmove(items + first + count, items + last,
		(space->mappings.count - last) * sizeof(*items));
	memcpy(items + first, pieces, count * sizeof(*items));
	space->mappings.count += count - (last - first);
}

void space_map(struct space *space, const struct mapping *mapping)
{
	replace_range(space, mapping->start, mapping->end, mapping);
}

void space_unmap(struct space *space, uint64_t start, uint64_t end)
{
	replace_range(space, start, end, NULL);
}

void space_fork(struct space *space, struct space *parent)
{
	if (!parent->sharers)
		*(parent->sharers = g_new(uint32_t, 1)) = 1;
	++*parent->sharers;
	*space = *parent;
}

/* Returns whether others still have the mappings. */
static bool stop_sharing(struct space *space)
{
	uint32_t *sharers = g_steal_pointer(&space->sharers);

	if (sharers && --*sharers)
		return true;
	g_free(sharers);
	return false;
}

void space_unshare(struct space *space)
{
	static _Atomic uint64_t versions;

	space->version = ++versions;
	if (!stop_sharing(space))
		return;
	space->mappings.capacity = space->mappings.count;
	space->mappings.items =
		g_memdup2(space->mappings.items, space->mappings.count * sizeof(struct mapping));
}

void space_clear(struct space *space)
{
	if (stop_sharing(space))
		space->mappings.items = NULL;
	array_free(&space->mappings);
	space->version = 0;
}

void space_visit_rows(struct space *space, const struct roll *roll)
{
	for_each(mapping, &space->mappings) {
		(mapping->jit ? roll_follow : roll_keep)(roll, CHUNK_MODULES, &mapping->module);
		roll_keep(roll, CHUNK_MODULES, &mapping->beneath);
	}
}
