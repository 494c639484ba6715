/* A division that depends on the last, in a loop that ends after a few rounds. */
#include "../shapes/shape.h"

HOT double hot_settle(double x, double top, int rounds)
{
	while (rounds--)
		x = top / x; /* costly: divide */
	return x;
}

HOT void hot(long n)
{
	double x = 3, top = (double)(seed >> 48);

	for (n /= 4; n; n--)
		x = hot_settle(x, top, 6 + (n & 1));
	sink = x > 1;
}

MAIN
