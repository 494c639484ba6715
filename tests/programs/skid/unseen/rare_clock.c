/* A cheap loop reads the clock in every other round. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	uint64_t latest = 0;

	for (; n; n--)
		if (n & 1)
			latest = __builtin_ia32_rdtsc(); /* costly: system */
	sink = latest;
}

MAIN
