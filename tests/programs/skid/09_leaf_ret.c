/* A leaf function made of the costly instruction and ret. */
#include "workload.h"

HOT double hot_leaf(double x)
{
	ASM(COSTLY(1) "sqrtsd %0, %0" : "+x"(x)); /* costly */
	return x;
}

HOT void hot(long n)
{
	double x = 0.3;
	REPEAT(n)
	{
		x = hot_leaf(x);
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
