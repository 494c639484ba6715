/* A string instruction clears a buffer, just after its size was loaded. */
#include "../shapes/shape.h"

static long buffer[1024];
static volatile long words = 1024;

HOT void hot(long n)
{
	for (n /= 20; n; n--) {
		long *at = buffer, left = words;

		ASM("rep stosq" : "+D"(at), "+c"(left) : "a"(n) : "memory"); /* costly: string */
	}
}

MAIN
