/* An interpreter that jumps from handler to handler; one of them divides. */
#include "shape.h"

HOT void hot(long n)
{
	static const unsigned char program[] = { 0, 1, 0, 0, 2 };
	static void *const handlers[] = { &&divide, &&count, &&repeat };
	const unsigned char *volatile start = program;
	const unsigned char *next = start;
	double top = (double)(seed >> 50), x = 3;

	goto *handlers[*next++];
divide:
	x = top / x; /* costly: divide */
	goto *handlers[*next++];
count:
	n--;
	goto *handlers[*next++];
repeat:
	next = start;
	if (n > 0)
		goto *handlers[*next++];
	sink = x > 1;
}

MAIN
