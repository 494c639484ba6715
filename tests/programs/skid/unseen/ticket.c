/* Tickets are drawn in a callee that is reached through a pointer. */
#include "../shapes/shape.h"

static long tickets;

HOT long hot_draw(long step)
{
	return __atomic_fetch_add(&tickets, step, __ATOMIC_SEQ_CST); /* costly: locked */
}

static long (*volatile draw)(long) = hot_draw;

HOT void hot(long n)
{
	long last = 0;

	for (; n; n--)
		last = draw(last & 3);
	sink = last;
}

MAIN
