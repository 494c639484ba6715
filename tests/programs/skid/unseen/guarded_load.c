/* A getter has a default, and both of its ways end at one return. */
#include "../shapes/shape.h"

HOT struct node *hot_next_or(struct node *node, struct node *otherwise, long n)
{
	return n % 8 ? node->next : otherwise; /* costly: memory */
}

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--)
		node = hot_next_or(node, node, n);
	cursor = node;
}

MAIN_WITH_NODES((void)0)
