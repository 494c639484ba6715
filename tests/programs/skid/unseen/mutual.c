/* Two functions call each other, and each misses just before its call. */
#include "../shapes/shape.h"

HOT struct node *hot_odd(struct node *node, int depth);

HOT struct node *hot_even(struct node *node, int depth)
{
	return depth ? hot_odd(node->children[0], depth - 1) : node; /* costly: memory */
}

HOT struct node *hot_odd(struct node *node, int depth)
{
	return depth ? hot_even(node->children[1], depth - 1) : node; /* costly: memory */
}

HOT void hot(long n)
{
	for (n /= 8; n; n--)
		cursor = hot_even(cursor, 8);
}

MAIN_WITH_NODES((void)0)
