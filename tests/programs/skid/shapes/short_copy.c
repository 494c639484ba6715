/* A short string instruction, just after a load that hits. */
#include "shape.h"

static char from[64], to[64];

HOT void hot(long n)
{
	for (; n; n--) {
		char *source = from, *target = to;
		long size;

		ASM("mov (%3), %2" : "+S"(source), "+D"(target), "=c"(size) : "r"(&nodes->key));
		ASM("rep movsb" /* costly: string */
		    : "+S"(source), "+D"(target), "+c"(size)
		    :
		    : "memory");
	}
}

MAIN_WITH_NODES(node->key = 40)
