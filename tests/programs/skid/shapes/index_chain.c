/* A chain of array indices, with address arithmetic between the loads. */
#include "shape.h"

HOT void hot(long n)
{
	const struct node *all = nodes;
	unsigned at = cursor - nodes;

	for (long i = 0; i < n; i++)
		at = all[at].index; /* costly: memory */
	cursor = nodes + at;
}

MAIN_WITH_NODES((void)0)
