/* A short inner loop ends in a load that hits; the load before it misses. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	volatile char *name = nodes->name;

	for (; n; n--) {
		long i = 0;

		ASM("" : "+r"(i));
		node = node->next; /* costly: memory */
		do
			ASM("" : "+r"(node));
		while (name[i++]);
	}
	cursor = node;
}

MAIN_WITH_NODES(node->name[0] = 'a')
