#include "base/ranges.h"

#include "base/sort.h"

/* Of the first `count` ranges, one more than the position of the last that ends above `address`. */
static uint32_t last_ending_above(const struct ranges *ranges, uint32_t count, uint64_t address)
{
	while (count && ranges->list.items[count - 1].end <= address)
		count = ranges->list.items[count - 1].outer;
	return count;
}

void ranges_sort(struct ranges *ranges)
{
	array_sort_by_first(&ranges->list);
	for_each(range, &ranges->list)
		range->outer = last_ending_above(ranges, range - ranges->list.items, range->end);
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
	uint32_t found =
		last_ending_above(ranges, array_count_up_to(&ranges->list, address), address);

	return found ? &ranges->list.items[found - 1] : NULL;
}

uint64_t ranges_reach(const struct ranges *ranges, uint64_t address)
{
	uint64_t reach = 0;

	for (uint32_t n = array_count_up_to(&ranges->list, address); n;
	     n = ranges->list.items[n - 1].outer)
		reach = ranges->list.items[n - 1].end;
	return reach;
}

uint64_t ranges_next_start(const struct ranges *ranges, uint64_t address)
{
	uint32_t next = array_count_up_to(&ranges->list, address);

	return next < ranges->list.count ? ranges->list.items[next].start : UINT64_MAX;
}
