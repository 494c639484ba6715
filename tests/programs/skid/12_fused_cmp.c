/* A compare whose memory operand misses the cache, in a fusible pair with its branch.
 * The branch is always taken. The load that follows finds the line already fetched. */
#include "workload.h"

static void **at;

HOT void hot(long n)
{
	void **p = at;
	long a = 0;
	REPEAT(n)
	{
		ASM(COSTLY(1) "cmp %0, (%0)\n jne 1f" : "+r"(p), "+r"(a) : : "memory"); /* costly */
		ASM("imul %0, %0" : "+r"(a));
		ASM("1: add $3, %0" : "+r"(a));
		ASM("mov (%0), %0" : "+r"(p) : : "memory");
	}
	at = p;
}

int main(int argc, char **argv)
{
	at = make_ring();
	return run(argc, argv, hot, 20000);
}
