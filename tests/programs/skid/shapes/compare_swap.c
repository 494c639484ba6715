/* A compare-and-swap loop that always succeeds. */
#include "shape.h"

HOT void hot(long n)
{
	static long word;
	long seen = word;

	for (; n; n--, seen++)
		while (!__sync_bool_compare_and_swap(&word, seen, seen + 1)) /* costly: locked */
			seen = word;
	sink = seen;
}

MAIN
