/* The miss comes just before a direct tail call. */
#include "shape.h"

HOT struct node *hot_count(struct node *node)
{
	sink++;
	return node;
}

HOT struct node *hot_advance(struct node *node)
{
	return hot_count(node->next); /* costly: memory */
}

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--)
		node = hot_advance(node);
	cursor = node;
}

MAIN_WITH_NODES((void)0)
