/* A bucket is chosen by a remainder, in a function of its own. */
#include "../shapes/shape.h"

HOT uint32_t hot_bucket(uint64_t key, uint64_t buckets)
{
	return key % buckets; /* costly: divide */
}

HOT void hot(long n)
{
	uint64_t key = seed, buckets = (seed >> 50) + 7;

	for (; n; n--)
		key = ~(uint64_t)hot_bucket(key, buckets);
	sink = key;
}

MAIN
