/* Each node holds the function to call. */
#include "shape.h"

HOT struct node *hot_visit(struct node *node)
{
	return node->next;
}

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--)
		node = node->visit(node); /* costly: memory */
	cursor = node;
}

MAIN_WITH_NODES(node->visit = hot_visit)
