/* The miss is in a condition, and the levels are tried in turn. */
#include "../shapes/shape.h"

HOT void hot(long n)
{
	struct node *node = cursor;

	for (; n; n--) {
		for (int level = 1; level >= 0; level--) {
			struct node *ahead = node->children[level]; /* costly: memory */

			if (ahead && ahead->key > 0) { /* costly: memory */
				node = ahead;
				break;
			}
		}
	}
	cursor = node;
}

MAIN_WITH_NODES((void)0)
