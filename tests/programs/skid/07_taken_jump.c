/* The costly instruction is followed by a jump over code that never runs. */
#include "workload.h"

HOT void hot(long n)
{
	uint64_t lo = 1, hi = 5, by = 0x9e3779b97f4a7c15, a = 0;
	REPEAT(n)
	{
		ASM(COSTLY(1) "div %2" : "+a"(lo), "+d"(hi) : "r"(by)); /* costly */
		ASM("jmp 1f");
		ASM("imul %0, %0" : "+r"(a));
		ASM("1: add $3, %0" : "+r"(a));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
