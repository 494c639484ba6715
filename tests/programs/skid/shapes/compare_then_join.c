/* The compare that misses jumps to a join, which a load that hits also falls into. */
#include "shape.h"

HOT void hot(long n)
{
	uint64_t at = seed;
	long found = 0;

	for (; n; n--) {
		at = at * 6364136223846793005u + 1;
		if (nodes[at >> 44].kind != 3) /* costly: memory */
			found = *(volatile long *)&cursor->key;
		ASM("" : "+r"(found));
	}
	seed = at;
}

MAIN_WITH_NODES((void)0)
