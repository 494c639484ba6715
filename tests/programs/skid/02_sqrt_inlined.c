/* A square root that is the last instruction of an inlined function. */
#include "workload.h"

static inline __attribute__((always_inline)) double root(double x)
{
	ASM(COSTLY(1) "sqrtsd %0, %0" : "+x"(x)); /* costly */
	return x;
}

HOT void hot(long n)
{
	double x = 0.3; /* settles just below 1, so it never becomes an easy operand */
	long a = 0;
	REPEAT(n)
	{
		x = root(x);
		ASM("add $3, %0" : "+r"(a));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
