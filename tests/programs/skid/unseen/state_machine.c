/* A switch in a loop, whose cases fall into one another; one of them misses. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long sum = 0;

	for (int state = 0; n; n--, state = state == 5 ? 0 : state + 1) {
		switch (state) {
		case 0:
			sum += 3;
			/* fall through */
		case 1:
			node = node->next; /* costly: memory */
			/* fall through */
		case 2:
			sink = sum;
			break;
		case 3:
			sum ^= seed;
			break;
		case 4:
			sum -= nodes->key;
			/* fall through */
		default:
			sum <<= 1;
		}
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
