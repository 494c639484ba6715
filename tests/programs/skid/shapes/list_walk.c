/* The shortest loop that misses the cache. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--) /* costly: memory */
		node = node->next; /* costly: memory */
	cursor = node;
}

MAIN_WITH_NODES((void)0)
