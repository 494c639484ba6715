/* Each remainder feeds the next. */
#include "shape.h"

HOT void hot(long n)
{
	uint64_t by = seed >> 40, x = seed;

	while (n--)
		x = ~(x % by); /* costly: divide */
	sink = x;
}

MAIN
