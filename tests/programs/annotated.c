/* One slow line in each function, for annotate. argv[1] is the seconds for each. */
#include <stdlib.h>

#include "spin.h"

#define SLOW(x) __asm__ volatile("sqrtsd %0, %0" : "+x"(x))
#define FOR_A_WHILE(seconds)                                                       \
	for (double end_ = thread_seconds() + (seconds); thread_seconds() < end_;) \
		for (int i = 0; i < 50000; i++)

static volatile int never, always = 1;

static inline __attribute__((always_inline)) double helper(double x)
{
	SLOW(x); /* in helper */
	return x;
}

__attribute__((noinline)) double outer(double seconds)
{
	double x = 0.3;

	FOR_A_WHILE(seconds)
	x = helper(x); /* inlines helper */
	return x;
}

__attribute__((noinline, cold)) void seldom(void)
{
	never = 0;
}

__attribute__((noinline)) double split(double seconds)
{
	double x = 0.3;

	if (always) {
		seldom();
		FOR_A_WHILE(seconds)
		SLOW(x); /* in the cold part */
		never = 0;
	}
	return x;
}

__attribute__((noinline)) double nested(int depth, double seconds)
{
	double x = 0.3;

	if (depth)
		return nested(depth - 1, seconds / 2) * nested(depth - 1, seconds / 2); /* recurs */
	FOR_A_WHILE(seconds)
	SLOW(x); /* at the bottom */
	return x;
}

__attribute__((noinline)) double lengthy(double seconds)
{
	double x = 0.3;

	__asm__ volatile(".rept 300\n xchg %ah, %ah\n .endr");
	FOR_A_WHILE(seconds)
	SLOW(x); /* after a long way */
	return x;
}

int main(int argc, char **argv)
{
	double seconds = strtod(argv[1], NULL), sum = 0;

	sum += outer(seconds); /* calls outer */
	sum += split(seconds);
	sum += nested(argc, seconds);
	sum += lengthy(seconds);
	return sum < 0;
}
