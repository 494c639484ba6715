/* An atomic addition whose result is used. */
#include "shape.h"

HOT void hot(long n)
{
	static long counter;
	long sum = 0;

	while (n--)
		sum += __atomic_fetch_add(&counter, 3, __ATOMIC_SEQ_CST); /* costly: locked */
	sink = sum;
}

MAIN
