/* One arm's addition misses and sets the flags at random; the other's load hits. */
#include "shape.h"

HOT void hot(long n)
{
	uint64_t at = (uint64_t)cursor, last = 0;
	struct node *near = nodes;

	for (; n; n--) {
		ASM("" : "+r"(near));
		if ((long)(n << 63) < 0) {
			ASM("");
			at ^= ((struct node *)at)->key; /* costly: memory */
		} else {
			ASM("");
			last = near->index;
		}
		ASM("" : "+r"(last), "+r"(at));
	}
	cursor = (struct node *)at;
}

MAIN_WITH_NODES(node->key = (long)node->next ^ (long)node)
