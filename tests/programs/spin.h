/* Burns a known amount of CPU time, however busy the machine is. */
#pragma once

#include <time.h>

static inline __attribute__((always_inline)) double thread_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A macro, so that the time belongs to the function and the line that use it. */
#define SPIN(seconds)                                                              \
	for (double end_ = thread_seconds() + (seconds); thread_seconds() < end_;) \
		for (unsigned long i_ = 0, x_ = 1; i_ < 100000; i_++)              \
	__asm__ volatile("imul %0, %0" : "+r"(x_))

#define SPINNER(name)                                       \
	__attribute__((noinline)) void name(double seconds) \
	{                                                   \
		SPIN(seconds);                              \
		__asm__ volatile("" : : "r"(#name));        \
	}
