/* A load that misses the cache, followed at once by a use of its result. */
#include "workload.h"

static void **at;

HOT void hot(long n)
{
	void **p = at;
	long sum = 0;
	REPEAT(n)
	{
		ASM(COSTLY(1) "mov (%0), %0" : "+r"(p) : : "memory"); /* costly */
		ASM("add %1, %0" : "+r"(sum) : "r"(p));
		ASM("rol $7, %0" : "+r"(sum));
	}
	at = p;
}

int main(int argc, char **argv)
{
	at = make_ring();
	return run(argc, argv, hot, 20000);
}
