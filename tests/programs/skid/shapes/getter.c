/* The load is in a function of its own. */
#include "shape.h"

HOT struct node *hot_next(struct node *node)
{
	return node->next; /* costly: memory */
}

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--)
		node = hot_next(node);
	cursor = node;
}

MAIN_WITH_NODES((void)0)
