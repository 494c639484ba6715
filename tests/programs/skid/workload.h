/* Common parts of the skid workloads; the convention is in README.md. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define ASM __asm__ volatile
/* Hot code: every function whose name starts with "hot". */
#define HOT __attribute__((noinline, aligned(64)))
/* Put before an instruction in an asm string. Makes a global NOTYPE label. */
#define COSTLY(n) ".globl costly_" #n "\ncostly_" #n ": "
/* Expected percentage of costly_N, as the absolute symbol share_N. */
#define SHARE(n, percent) __asm__(".globl share_" #n "\n.set share_" #n ", " #percent)
/* A loop the compiler must not unroll: that would duplicate the labels. */
#define REPEAT(n) _Pragma("GCC unroll 1") for (; n; n--)

/* The emulated PMU has small caches, and is slow to fill a large ring. */
#ifndef LINES
#define LINES (1 << 20)
#endif

/* 64 MiB of cache lines in one scrambled cycle; word 0 of each points to the next. */
static inline void **make_ring(void)
{
	void **ring = aligned_alloc(64, (size_t)LINES * 64);
	if (!ring)
		exit(1);
	for (size_t i = 0; i < LINES; i++)
		ring[8 * i] = &ring[8 * ((i * 40501 + 977) % LINES)];
	return ring;
}

/* Calls fn(batch) for argv[1] seconds of CPU time (default 1). */
static inline int run(int argc, char **argv, void (*fn)(long), long batch)
{
	double seconds = argc > 1 ? atof(argv[1]) : 1, used, done = 0;
	void (*volatile call)(long) = fn;
	clock_t start = clock();
	do {
		call(batch);
		done += batch;
	} while ((used = (double)(clock() - start) / CLOCKS_PER_SEC) < seconds);
	printf("%.3f ns per iteration\n", used * 1e9 / done);
	return 0;
}
