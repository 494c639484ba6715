/* A switch whose case cannot be foreseen. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	uint64_t x = seed, a = 1;

	for (; n; n--) {
		x = x * 6364136223846793005u + 1;
		switch (x >> 61) { /* costly: branch */
		case 0:
			a += 7;
			break;
		case 1:
			a ^= n;
			break;
		case 2:
			a <<= 1;
			break;
		case 3:
			a -= x;
			break;
		case 4:
			a = ~a;
			break;
		case 5:
			a |= 64;
			break;
		case 6:
			a >>= 2;
			break;
		case 7:
			a += n;
			break;
		}
	}
	seed = x;
	sink = a;
}

MAIN
