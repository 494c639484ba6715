/* The x87 divider. */
#include "shape.h"

HOT void hot(long n)
{
	long double top = seed >> 50, x = 3;

	while (n--)
		x = top / x; /* costly: divide */
	sink = x > 1;
}

MAIN
