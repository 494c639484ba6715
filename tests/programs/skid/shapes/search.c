/* A search whose compare takes the miss, and never finds its key. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long wanted = -(long)(seed >> 1);

	for (; n; n--) {
		if (node->key == wanted) /* costly: memory */
			break;
		node = node->next; /* costly: memory */
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
