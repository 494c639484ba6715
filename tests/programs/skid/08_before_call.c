/* Two equal cache misses (50% each): a load just before a call, and a call that reads
 * its own target from memory. Both calls go to the same cheap function. */
#include "workload.h"

SHARE(1, 50);
SHARE(2, 50);
static void **at;

HOT void hot_cheap(void)
{
	ASM("nop");
}

HOT void hot(long n)
{
	void **p = at;
	REPEAT(n)
	{
		ASM(COSTLY(1) "mov (%0), %0" : "+r"(p) : : "memory"); /* costly */
		hot_cheap();
		ASM(COSTLY(2) "call *8(%0)" : : "r"(p) : "memory"); /* costly */
		ASM("mov (%0), %0" : "+r"(p) : : "memory");
	}
	at = p;
}

int main(int argc, char **argv)
{
	at = make_ring();
	for (size_t i = 0; i < LINES; i++)
		at[8 * i + 1] = (void *)hot_cheap;
	return run(argc, argv, hot, 20000);
}
