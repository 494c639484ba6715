/* The miss comes just before a call through the PLT. */
#include <string.h>

#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	size_t length = 0;

	for (; n; n--) {
		length += strlen(nodes[node->index & 7].name); /* costly: memory */
		node = node->next; /* costly: memory */
	}
	cursor = node;
	sink = length;
}

MAIN_WITH_NODES((void)0)
