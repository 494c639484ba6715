/* A locked instruction is the last before a loop that seldom goes round. */
#include "shape.h"

static long count;

HOT void hot(long n)
{
	for (; n; n--) {
		int tries = 1 + !(n & 63);

		ASM("" : "+r"(tries));
		__atomic_fetch_add(&count, 1, __ATOMIC_SEQ_CST); /* costly: locked */
		do
			ASM("");
		while (--tries);
	}
}

MAIN
