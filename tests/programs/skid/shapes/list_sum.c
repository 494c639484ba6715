/* Two loads from a missing line; whichever comes first waits. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long sum = 0;

	for (; n; n--) {
		sum += node->key; /* costly: memory */
		node = node->next; /* costly: memory */
	}
	cursor = node;
	sink = sum;
}

MAIN_WITH_NODES((void)0)
