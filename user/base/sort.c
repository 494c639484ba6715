#include "base/sort.h"

#include <stdbool.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void distribute(const uint64_t *from, uint64_t *to, size_t count, size_t words,
		       unsigned shift)
{
	size_t starts[DIGITS] = { 0 }, position = 0;

	for (size_t i = 0; i < count; i++)
		starts[from[i * words] >> shift & (DIGITS - 1)]++;
	for (unsigned digit = 0; digit < DIGITS; digit++) {
		position += starts[digit];
		starts[digit] = position - starts[digit];
	}
	for (size_t i = 0; i < count; i++, from += words) {
		uint64_t *slot = to + starts[*from >> shift & (DIGITS - 1)]++ * words;

		for (size_t word = 0; word < words; word++)
			slot[word] = from[word];
	}
}

/* A radix sort over just those digits in which the keys differ. */
void sort_by_first(void *items, size_t count, size_t item_size)
{
	uint64_t differing = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		uint64_t key = sort_key(items, i, item_size);
		uint64_t before = sort_key(items, i - 1, item_size);

		differing |= key ^ before;
		sorted &= before <= key;
	}
	if (sorted)
		return;

	g_autofree uint64_t *spare = g_malloc_n(count, item_size);
	uint64_t *from = items;

	while (differing) {
		unsigned shift = __builtin_ctzll(differing);
		uint64_t *to = from == items ? spare : items;

		distribute(from, to, count, item_size / sizeof(uint64_t), shift);
		differing &= ~((uint64_t)(DIGITS - 1) << shift);
		from = to;
	}
	if (from != items)
		memcpy(items, from, count * item_size);
}
