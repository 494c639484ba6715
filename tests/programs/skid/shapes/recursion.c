/* A recursive walk, a few calls deep. */
#include "shape.h"

HOT struct node *hot_descend(struct node *node, int depth)
{
	if (!depth)
		return node;
	node = node->next; /* costly: memory */
	node = hot_descend(node, depth - 1);
	sink++;
	return node;
}

HOT void hot(long n)
{
	struct node *node = cursor;

	for (n /= 8; n; n--)
		node = hot_descend(node, 8 + (seed & 1));
	cursor = node;
}

MAIN_WITH_NODES((void)0)
