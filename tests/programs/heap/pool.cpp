/* A program whose operator new carves blocks from a pool, and throws when they are too large. */
#include <cstdio>
#include <cstdlib>
#include <new>

#include "keep.h"

static char *next, *end;
static int deleted;

__attribute__((noinline)) void *operator new(size_t size)
{
	enum { CHUNK = 1 << 20 };

	if (size > CHUNK)
		throw std::bad_alloc();
	if (size > size_t(end - next))
		end = (next = (char *)malloc(CHUNK)) + CHUNK;
	return (next += size) - size;
}

/* The compiler sees how few registers this uses, and its callers rely on that. */
__attribute__((noinline)) void operator delete(void *) noexcept
{
	deleted++;
}

SITE void *lost(size_t size)
{
	return KEEP(operator new(size));
}

SITE double brief(double sum, long a, long b, long c, long d)
{
	void *block = KEEP(operator new(48));

	sum = *(volatile double *)&sum * 3;
	__asm__ volatile("" : "+x"(sum), "+r"(a), "+r"(b), "+r"(c), "+r"(d));
	operator delete(block);
	__asm__ volatile("" : "+x"(sum), "+r"(a), "+r"(b), "+r"(c), "+r"(d));
	return sum + a + b + c + d;
}

int main()
{
	double sum = 0;

	try {
		lost(1 << 30);
	} catch (const std::bad_alloc &) {
		lost(112);
	}
	for (int i = 0; i < 100000; i++)
		sum += brief(1, 2, 3, 4, 5);
	printf("%.0f %d\n", sum, deleted);
}
