/* A branch on a random bit, with a little work on each side. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	uint64_t x = seed, a = 0, b = 0;

	for (; n; n--) {
		x = x * 6364136223846793005u + 1;
		if (x >> 63) { /* costly: branch */
			ASM("");
			a += b ^ 5;
		} else {
			b += a + 3;
		}
	}
	seed = x;
	sink = a + b;
}

MAIN
