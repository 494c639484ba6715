/* A 64-bit division in straight-line code. Each one waits for the one before. */
#include "workload.h"

HOT void hot(long n)
{
	uint64_t lo = 1, hi = 5, by = 0x9e3779b97f4a7c15, a = 0, b = 0;
	REPEAT(n)
	{
		ASM("add $3, %0" : "+r"(a));
		ASM(COSTLY(1) "div %2" : "+a"(lo), "+d"(hi) : "r"(by)); /* costly */
		ASM("add $5, %0" : "+r"(b));
		ASM("xor %1, %0" : "+r"(a) : "r"(b));
	}
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
