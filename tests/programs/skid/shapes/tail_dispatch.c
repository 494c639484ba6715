/* A tail call whose target is read from the missing line. */
#include "shape.h"

HOT struct node *hot_visit(struct node *node)
{
	return node->next;
}

HOT struct node *hot_dispatch(struct node *node)
{
	return node->visit(node); /* costly: memory */
}

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--)
		node = hot_dispatch(node);
	cursor = node;
}

MAIN_WITH_NODES(node->visit = hot_visit)
