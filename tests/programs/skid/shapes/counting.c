/* A read, change and write of the missing line. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--) {
		node->key++; /* costly: memory */
		node = node->next; /* costly: memory */
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
