/* Four cases each end in a load, and only one of them misses. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor, *near = nodes;
	long a = 0, b = 0;

	for (; n; n--) {
		ASM("" : "+r"(near), "+r"(node), "+r"(a), "+r"(b));
		if ((n & 3) == 0)
			a = near->key;
		else if ((n & 3) == 1)
			b = near[1].index;
		else if ((n & 3) == 2)
			node = node->next; /* costly: memory */
		else
			near = near->children[0];
	}
	cursor = node;
	sink = a + b;
}

MAIN_WITH_NODES(node->children[0] = nodes)
