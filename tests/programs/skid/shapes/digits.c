/* A number is taken apart in a base that is known only at run time. */
#include "shape.h"

HOT unsigned hot_digits(uint64_t number, uint64_t base)
{
	unsigned count = 0;

	do
		count++;
	while (number /= base); /* costly: divide */
	return count;
}

HOT void hot(long n)
{
	for (n /= 20; n; n--)
		sink = hot_digits(seed + (sink & 1), (seed >> 61) + 3);
}

MAIN
