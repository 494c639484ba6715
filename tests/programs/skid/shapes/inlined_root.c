/* A square root, two inlined functions deep. */
#include "shape.h"

static inline double root(double x)
{
	return __builtin_sqrt(x); /* costly: divide */
}

static inline double twice(double x)
{
	return root(root(x));
}

HOT void hot(long n)
{
	double x = 1.0 / (double)(seed >> 50);

	while (n--)
		x = twice(x);
	sink = x > 1;
}

MAIN
