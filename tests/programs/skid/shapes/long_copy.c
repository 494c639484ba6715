/* A long string instruction, with nothing slow before it. */
#include "shape.h"

static char from[1 << 16], to[1 << 16];

HOT void hot(long n)
{
	for (n /= 1000; n; n--) {
		char *source = from, *target = to;
		long size = *(volatile long *)&nodes->key;

		ASM("rep movsb" /* costly: string */
		    : "+S"(source), "+D"(target), "+c"(size)
		    :
		    : "memory");
	}
}

MAIN_WITH_NODES(node->key = 40000)
