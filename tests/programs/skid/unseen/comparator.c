/* The miss is in a function that the C library's search calls back. */
#include "../shapes/shape.h"

static int hot_compare(const void *wanted, const void *item)
{
	struct node **at = (struct node **)wanted;

	*at = (*at)->next; /* costly: memory */
	return *at == NULL;
}

static void *(*volatile search)(const void *, const void *, size_t, size_t,
				int (*)(const void *, const void *)) = bsearch;

HOT void hot(long n)
{
	while (n--)
		search(&cursor, nodes, 8, sizeof(*nodes), hot_compare);
}

MAIN_WITH_NODES((void)0)
