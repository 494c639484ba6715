/* Two threads count, each in a variable of its own. -DFIXED keeps those a cache line apart. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>

static struct {
#ifdef FIXED
	_Alignas(64)
#endif
		volatile long hits;
} counters[2];

static long rounds;

static void *count(void *argument)
{
	int number = *(int *)argument;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(number, &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	for (long i = 0; i < rounds; i++)
		counters[number].hits++;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t other;

	rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000000;
	pthread_create(&other, NULL, count, &(int){ 1 });
	count(&(int){ 0 });
	pthread_join(other, NULL);
}
