/* shop ROUNDS: inlining, recursion, namesakes, threads, a lock, sleeps, allocations and a leak. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <sep/marks.h>

#include "stock.h"

#ifndef EFFORT
#define EFFORT 50000
#endif

static pthread_mutex_t till = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long takings, rate = 7;
static void *volatile kept;
static long rounds;

static inline unsigned long tax(unsigned long price)
{
	return price / rate + price % (rate + 2);
}

__attribute__((noipa)) static unsigned long add_up(unsigned long items)
{
	unsigned long sum = 1;

	for (unsigned long item = 0; item < items; item++)
		sum += tax(sum + item);
	return sum;
}

__attribute__((noipa)) static void haggle(int depth)
{
	if (depth)
		haggle(depth - 1);
	takings += add_up(EFFORT);
}

static void *serve(void *name)
{
	pthread_setname_np(pthread_self(), name);
	for (long round = 0; round < rounds; round++) {
		void *bag = kept = memset(malloc(100 << round % 12), 1, 100 << round % 12);

		if (round % 4)
			free(bag);
		pthread_mutex_lock(&till);
		haggle(round % 3);
		pthread_mutex_unlock(&till);
		takings += count_stock(100000);
		usleep(500);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t clerk;

	rounds = strtol(argv[1], NULL, 10);
	sep_mark("morning");
	pthread_create(&clerk, NULL, serve, "clerk");
	pthread_join(clerk, NULL);
	sep_mark("evening");
	pthread_create(&clerk, NULL, serve, "clerk");
	serve("owner");
	return pthread_join(clerk, NULL);
}
