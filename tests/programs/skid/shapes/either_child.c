/* Two arms each end in a load; one misses, and the other, which runs as often, does not. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor, *volatile near = nodes;
	long sum = 0;

	for (; n; n--) {
		if (n & 1) {
			ASM("");
			node = node->next; /* costly: memory */
		} else {
			ASM("");
			sum += near->key;
		}
		ASM("" : "+r"(sum), "+r"(node));
		sum ^= n;
	}
	cursor = node;
	sink = sum;
}

MAIN_WITH_NODES((void)0)
