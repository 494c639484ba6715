/* A load that hits is the last thing before a long loop of one cycle. */
#include "shape.h"

HOT void hot(long n)
{
	for (n /= 500; n; n--) {
		long i = 0, end = *(volatile long *)&nodes[1].key;

		do
			ASM("" : "+r"(i));
		while (++i != end); /* costly: any */
	}
}

MAIN_WITH_NODES(node->key = 5000)
