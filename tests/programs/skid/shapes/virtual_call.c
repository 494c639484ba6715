/* A call through a table of methods, as C++ makes it. */
#include "shape.h"

HOT struct node *hot_step(struct node *node)
{
	return node->next;
}

static const struct methods methods = { hot_step };

HOT void hot(long n)
{
	struct node *node = cursor;

	while (n--)
		node = node->methods->step(node); /* costly: memory */
	cursor = node;
}

MAIN_WITH_NODES(node->methods = &methods)
