#include "base/forks.h"

static int compare_at(const trait_list *a, const trait_list *b, uint32_t n)
{
	if (n >= a->count || n >= b->count)
		return COMPARE(n < a->count, n < b->count);
	return excerpt_compare(a->items[n].text, b->items[n].text)
		       ?: excerpt_compare(a->items[n].lead, b->items[n].lead);
}

static uint32_t common_length(const trait_list *a, const trait_list *b)
{
	uint32_t n = 0;

	while (n < a->count && !compare_at(a, b, n))
		n++;
	return n;
}

static int by_traits(const void *a, const void *b)
{
	return compare_at(a, b, common_length(a, b));
}

/* Goes through sorted lists, and flags in each where those that came before part from it. */
static void mark_in_turn(const trait_list *lists, size_t count, bool backwards)
{
	ARRAY(uint32_t) forks = { 0 };

	for (size_t n = 1; n < count; n++) {
		const trait_list *list = &lists[backwards ? count - 1 - n : n];
		uint32_t common = common_length(list, backwards ? list + 1 : list - 1);

		while (forks.count && *array_last(&forks) >= common)
			forks.count--;
		array_push(&forks, common);
		for_each(fork, &forks)
			if (*fork < list->count)
				*list->items[*fork].needed = true;
	}
	array_free(&forks);
}

void forks_mark(trait_list *lists, size_t count)
{
	if (count < 2)
		return;
	qsort(lists, count, sizeof(*lists), by_traits);
	mark_in_turn(lists, count, false);
	mark_in_turn(lists, count, true);
}
