/* The load that misses comes just before a short string instruction. */
#include "shape.h"

static char from[64], to[64];

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--) {
		char *source = from, *target = to;
		long size = 24;

		ASM("mov (%0), %0; rep movsb" /* costly: load */
		    : "+r"(node), "+S"(source), "+D"(target), "+c"(size)
		    :
		    : "memory");
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
