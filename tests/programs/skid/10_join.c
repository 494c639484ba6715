/* Two paths end in equally slow instructions and then join. One jumps to the
 * join and runs three times in four (75%); the other falls into it (25%). */
#include "workload.h"

SHARE(1, 75);
SHARE(2, 25);

HOT void hot(long n)
{
	double x = 0.3;
	long a = 0;
	REPEAT(n)
	{
		ASM("test $3, %0\n jz 1f" : "+r"(n), "+x"(x), "+r"(a));
		ASM(COSTLY(1) "sqrtsd %0, %0" : "+x"(x)); /* costly */
		ASM("jmp 2f");
		ASM("1: nop");
		ASM(COSTLY(2) "sqrtsd %0, %0" : "+x"(x)); /* costly */
		ASM("2: add $3, %0" : "+r"(a));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
