/* A fence in one arm, and a store in the other. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	for (; n; n--) {
		if (n & 3)
			ASM("mfence" : : : "memory"); /* costly: locked */
		else
			sink = n;
	}
}

MAIN
