/* A jump table indexed by a field of the missing line. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;
	long sum = 0;

	for (; n; n--) {
		switch (node->kind) { /* costly: memory */
		case 0:
			sum += n;
			break;
		case 1:
			sum ^= 5;
			break;
		case 2:
			sum *= 3;
			break;
		case 3:
			sum -= n >> 1;
			break;
		case 4:
			sum <<= 1;
			break;
		case 5:
			sum = ~sum;
			break;
		}
		node = node->next; /* costly: memory */
	}
	cursor = node;
	sink = sum;
}

MAIN_WITH_NODES((void)0)
