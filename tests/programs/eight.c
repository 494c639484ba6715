/*
 * Eight functions that each do a fixed amount of work.
 * Usage: eight THOUSANDS [FUNCTION PERCENT]: one function, from 0, may do that much more.
 */
#include <stdlib.h>

/* A chain of multiplications, whose speed depends on neither alignment nor caches. */
#define WORKER(name)                                                            \
	__attribute__((noipa)) static void name(long steps)                     \
	{                                                                       \
		for (long x = 3; steps > 0; steps--)                            \
			__asm__ volatile("imul %0, %0; imul %0, %0" : "+r"(x)); \
	}

WORKER(work0)
WORKER(work1)
WORKER(work2)
WORKER(work3)
WORKER(work4)
WORKER(work5)
WORKER(work6)
WORKER(work7)

int main(int argc, char **argv)
{
	void (*const workers[])(long) = { work0, work1, work2, work3, work4, work5, work6, work7 };
	long steps = 1000 * atol(argv[1]);

	for (int i = 0; i < 8; i++)
		workers[i](argc > 3 && i == atoi(argv[2]) ? steps + steps * atol(argv[3]) / 100
							  : steps);
	return 0;
}
