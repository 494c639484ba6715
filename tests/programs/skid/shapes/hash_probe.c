/* A look-up whose compare misses, and whose loop seldom goes round. */
#include "shape.h"

HOT struct node *hot_find(struct node *node, long key)
{
	while (node->key < key) /* costly: memory */
		node = node->children[0];
	return node;
}

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--)
		node = hot_find(node, 1)->next;
	cursor = node;
}

MAIN_WITH_NODES((void)0)
