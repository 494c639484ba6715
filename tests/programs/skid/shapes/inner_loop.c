/* The miss comes just before the head of a short inner loop. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	unsigned turns = 2 + (seed & 1);

	for (; n; n--) {
		node = node->next; /* costly: memory */
		for (unsigned i = 0; i < turns; i++)
			sink = i;
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
