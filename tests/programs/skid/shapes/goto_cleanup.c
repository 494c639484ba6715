/* Several exits share one tail, and the usual one has just missed. */
#include "shape.h"

HOT struct node *hot_step(struct node *node, long n)
{
	struct node *next = nodes;

	if (!node)
		goto done;
	if (n < 0) {
		next = cursor->children[1];
		goto done;
	}
	if (!(n & 15)) {
		next = node;
		sink = nodes->key;
		goto done;
	}
	next = node->next; /* costly: memory */
done:
	seed = n;
	return next;
}

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--)
		node = hot_step(node, n);
	cursor = node;
}

MAIN_WITH_NODES((void)0)
