/* The first touch of each node tests a bit, and the loop goes on by a jump. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long odd = 0;

	while (n--) {
		if (node->kind & 4) /* costly: memory */
			sink = odd++;
		node = node->next; /* costly: memory */
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
