/* A walk that skips the nodes of one kind, with the test at the loop's foot. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long seen = 0;

	do {
		unsigned kind = node->kind; /* costly: memory */

		if (kind != 2)
			seen++;
		node = node->children[kind & 1]; /* costly: memory */
	} while (seen < n);
	cursor = node;
}

MAIN_WITH_NODES((void)0)
