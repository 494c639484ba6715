/* The costly instruction is the last one before the loop's backward branch.
 * The branch needs the flags from dec, so all three share one statement and one line. */
#include "workload.h"

HOT void hot(long n)
{
	double x = 0.3;
	long a = 0;
	ASM("1: add $3, %0" : "+r"(a), "+r"(n), "+x"(x));
	ASM("dec %1\n" COSTLY(1) "sqrtsd %2, %2\n jnz 1b" : "+r"(a), "+r"(n), "+x"(x)); /* costly */
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
