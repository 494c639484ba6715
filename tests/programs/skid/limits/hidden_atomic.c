/* A store misses the cache and retires; the locked add after it must wait for that store. */
#include "../workload.h"

static long *table, counter;
static uint64_t state = 1;

HOT void hot(long n)
{
	uint64_t x = state, a = 0;
	REPEAT(n)
	{
		x = x * 6364136223846793005u + 1;
		ASM(COSTLY(1) "mov %1, %0" : "=m"(table[x >> 41]) : "r"(n)); /* costly */
		ASM("add $3, %0" : "+r"(a));
		ASM("lock addq $1, %0" : "+m"(counter));
		ASM("xor $5, %0" : "+r"(a));
	}
	state = x;
}

int main(int argc, char **argv)
{
	table = (long *)make_ring();
	return run(argc, argv, hot, 20000);
}
