/* Two lists take turns, by a condition that each step changes. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	struct node *a = cursor, *b = nodes + LINES / 3, *last = a;

	for (; n; n--) {
		struct node *turn = n & 1 ? a : b;

		last = (&turn->next)[(uintptr_t)last & 1]; /* costly: memory */
		if (n & 1)
			a = last;
		else
			b = last;
	}
	cursor = a;
	sink = (uint64_t)b;
}

MAIN_WITH_NODES((void)0)
