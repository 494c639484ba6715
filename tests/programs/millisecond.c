/* For the given seconds, spends the first 30% of every millisecond in one function. */
#include <stdlib.h>
#include <time.h>

enum { MILLISECOND = 1000000, SHORT_PHASE = 300000 };

static inline __attribute__((always_inline)) long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Long enough between readings that the clock takes next to none of the time. */
#define PHASE(name)                                                        \
	__attribute__((noipa)) static void name(long long end)             \
	{                                                                  \
		while (now() < end)                                        \
			for (long i = 0, x = 3; i < 2000; i++)             \
				__asm__ volatile("imul %0, %0" : "+r"(x)); \
	}

PHASE(short_phase)
PHASE(long_phase)

int main(int argc, char **argv)
{
	long long start = now(), end = start + (long long)(atof(argv[1]) * 1e9);

	for (; start < end; start += MILLISECOND) {
		short_phase(start + SHORT_PHASE);
		long_phase(start + MILLISECOND);
	}
	return 0;
}
