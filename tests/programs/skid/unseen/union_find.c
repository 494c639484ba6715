/* A few steps towards a root, by index, with an early way out. */
#include "../shapes/shape.h"

HOT unsigned hot_find(unsigned at)
{
	for (int step = 0; step < 3; step++) {
		unsigned parent = nodes[at].index; /* costly: memory */

		if (parent == at)
			break;
		at = parent;
	}
	return at;
}

HOT void hot(long n)
{
	unsigned at = cursor - nodes;

	while (n--)
		at = hot_find(at);
	cursor = nodes + at;
}

MAIN_WITH_NODES((void)0)
