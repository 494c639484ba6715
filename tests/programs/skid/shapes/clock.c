/* Reading the time stamp counter. */
#include "shape.h"

HOT void hot(long n)
{
	uint64_t last = 0;

	while (n--)
		last ^= __builtin_ia32_rdtsc(); /* costly: system */
	sink = last;
}

MAIN
