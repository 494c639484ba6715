/* Euclid's algorithm on two Fibonacci numbers. */
#include "shape.h"

HOT uint64_t hot_gcd(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b; /* costly: divide */

		a = b;
		b = rest;
	}
	return a;
}

HOT void hot(long n)
{
	uint64_t a = 12200160415121876738U - (seed >> 63 ^ 1);

	for (n /= 64; n; n--)
		a += hot_gcd(a, 7540113804746346429) - 1;
	sink = a;
}

MAIN
