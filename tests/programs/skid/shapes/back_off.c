/* Waiting politely, in a nested loop. */
#include "shape.h"

HOT void hot(long n)
{
	unsigned pauses = 3 + (seed & 1);

	for (n /= 16; n; n--)
		for (unsigned i = 0; i < pauses; i++)
			__builtin_ia32_pause(); /* costly: system */
}

MAIN
