/* The load that misses is the last thing before a short loop. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	uint64_t x = 1;

	for (; n; n--) {
		unsigned rounds = node->kind; /* costly: memory */

		node = node->next; /* costly: memory */
		do
			x = x * 5 + rounds;
		while (--rounds);
	}
	cursor = node;
	sink = x;
}

MAIN_WITH_NODES((void)0)
