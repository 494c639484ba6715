/* An uncontended lock-prefixed add. */
#include "workload.h"

static long counter;

HOT void hot(long n)
{
	long a = 0;
	REPEAT(n)
	{
		ASM(COSTLY(1) "lock addq $1, %0" : "+m"(counter)); /* costly */
		ASM("add $3, %0" : "+r"(a));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
