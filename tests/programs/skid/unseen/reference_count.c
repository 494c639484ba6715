/* A count is taken and dropped, and nothing is ever freed. */
#include "../shapes/shape.h"

static long references = 1;

HOT void hot_release(void)
{
	if (__atomic_sub_fetch(&references, 1, __ATOMIC_ACQ_REL) == 0) /* costly: locked */
		abort();
}

HOT void hot(long n)
{
	while (n--) {
		__atomic_add_fetch(&references, 1, __ATOMIC_RELAXED); /* costly: locked */
		hot_release();
	}
}

MAIN
