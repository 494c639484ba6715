/* One store misses the cache; the others always hit. Stores retire before their
 * data is written, so the wait shows up on whichever store finds the queue full. */
#include "../workload.h"

static long *table, near[8];
static uint64_t state = 1;

HOT void hot(long n)
{
	uint64_t x = state;
	REPEAT(n)
	{
		x = x * 6364136223846793005u + 1;
		ASM(COSTLY(1) "mov %1, %0" : "=m"(table[x >> 41]) : "r"(n)); /* costly */
		ASM("mov %1, %0" : "=m"(near[0]) : "r"(n));
		ASM("mov %1, %0" : "=m"(near[2]) : "r"(n));
		ASM("mov %1, %0" : "=m"(near[4]) : "r"(n));
		ASM("mov %1, %0" : "=m"(near[6]) : "r"(n));
	}
	state = x;
}

int main(int argc, char **argv)
{
	table = (long *)make_ring();
	return run(argc, argv, hot, 100000);
}
