/* Two equal cache misses (50% each): a load just before an indirect jump, and an
 * indirect jump that reads its own target from memory. Both jumps are predictable. */
#include "workload.h"

SHARE(1, 50);
SHARE(2, 50);
static void **at, *const *targets;

HOT void hot(long n)
{
	static void *const cases[] = { &&zero, &&one, &&two, &&three };
	void **p = at;
	long a = 0;
	targets = cases;
	REPEAT(n)
	{
		void *target = cases[n & 1];
		ASM(COSTLY(1) "mov (%0), %0" : "+r"(p), "+r"(target) : : "memory"); /* costly */
		__asm__ goto("jmp *%0" : : "r"(target) : : zero, one);
	zero:
		ASM("add $1, %0" : "+r"(a));
	one:
		__asm__ goto(COSTLY(2) "jmp *8(%0)"
			     :
			     : "r"(p)
			     : "memory"
			     : two, three); /* costly */
	two:
		ASM("sub $3, %0" : "+r"(a));
	three:
		ASM("mov (%0), %0" : "+r"(p) : : "memory");
	}
	at = p;
}

int main(int argc, char **argv)
{
	at = make_ring();
	hot(0); /* sets targets */
	for (size_t i = 0; i < LINES; i++)
		at[8 * i + 1] = targets[2 + (i >> 1 & 1)];
	return run(argc, argv, hot, 20000);
}
