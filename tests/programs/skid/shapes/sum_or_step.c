/* Both arms end in an addition from memory, which hides the flags; one misses. */
#include "shape.h"

HOT void hot(long n)
{
	uint64_t at = (uint64_t)cursor, sum = 0;
	struct node *near = nodes;

	for (; n; n--) {
		ASM("" : "+r"(near));
		if (n & 1) {
			ASM("");
			at += ((struct node *)at)->key; /* costly: memory */
		} else {
			sum += near->index;
		}
		ASM("" : "+r"(sum), "+r"(at));
	}
	cursor = (struct node *)at;
	sink = sum;
}

MAIN_WITH_NODES(node->key = (char *)node->next - (char *)node)
