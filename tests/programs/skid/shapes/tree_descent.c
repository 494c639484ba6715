/* The child is chosen by the key, with no branch. */
#include "shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--) {
		long key = node->key; /* costly: memory */

		node = node->children[key > n]; /* costly: memory */
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
