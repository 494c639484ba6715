/* A chain of signed 32-bit divisions. */
#include "shape.h"

HOT void hot(long n)
{
	int top = seed >> 34, x = 3;

	for (long i = 0; i < n; i++)
		x = top / x; /* costly: divide */
	sink = x;
}

MAIN
