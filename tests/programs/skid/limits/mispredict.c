/* A branch on a random bit. The time goes on recovering from wrong guesses. */
#include "../workload.h"

static uint64_t state = 1;

HOT void hot(long n)
{
	uint64_t x = state, a = 0;
	REPEAT(n)
	{
		x = x * 6364136223846793005u + 1;
		ASM(COSTLY(1) "test %0, %0\n js 1f" : "+r"(x), "+r"(a)); /* costly */
		ASM("add $1, %0" : "+r"(a));
		ASM("1: xor $3, %0" : "+r"(a));
	}
	state = x;
}

int main(int argc, char **argv)
{
	return run(argc, argv, hot, 100000);
}
