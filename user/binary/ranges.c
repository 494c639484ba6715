#include "binary/ranges.h"

#include "base/sort.h"

void ranges_sort(struct ranges *ranges)
{
	uint64_t reach = 0;

	array_sort_by_first(&ranges->list);
	for_each(range, &ranges->list)
		range->reach = reach = MAX(reach, range->end);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
	const struct range *items = ranges->list.items;

	for (uint32_t i = array_count_up_to(&ranges->list, address);
	     i-- > 0 && items[i].reach > address;)
		if (items[i].end > address)
			return &items[i];
	return NULL;
}

uint64_t ranges_next_start(const struct ranges *ranges, uint64_t address)
{
	uint32_t next = array_count_up_to(&ranges->list, address);

	return next < ranges->list.count ? ranges->list.items[next].start : UINT64_MAX;
}
