/* An uncontended lock, taken in a function of its own. */
#include "shape.h"

HOT void hot_lock(int *lock)
{
	while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE)) /* costly: locked */
		continue;
}

HOT void hot(long n)
{
	static int lock;

	for (; n; n--) {
		hot_lock(&lock);
		sink = n;
		__atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
	}
}

MAIN
