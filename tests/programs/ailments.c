/* Loops that each have one thing wrong with them, or nothing. Usage: ailments SCENE ROUNDS */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define SCENE __attribute__((noipa))

enum { SIDE = 1024 };

static volatile unsigned char matrix[SIDE][SIDE];
static volatile long tallies[8] __attribute__((aligned(64)));
static long rounds;
static volatile int working = 2;

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static SCENE long by_rows(void)
{
	long sum = 0;

	for (int i = 0; i < SIDE; i++)
		for (int j = 0; j < SIDE; j++)
			sum += matrix[i][j]; /* row-wise */
	return sum;
}

static SCENE long by_columns(void)
{
	long sum = 0;

	for (int j = 0; j < SIDE; j++)
		for (int i = 0; i < SIDE; i++)
			sum += matrix[i][j]; /* column-wise */
	return sum;
}

static SCENE void steady(void)
{
	for (long i = 0; i < rounds; i++)
		tallies[0] = tallies[1];
}

static SCENE void spin_a(void)
{
	for (long i = 0; i < rounds; i++)
		tallies[0];
}

static SCENE void spin_b(void)
{
	for (long i = 0; i < rounds; i++)
		tallies[1];
}

static SCENE void divides(void)
{
	for (unsigned long i = 1; i < rounds / 8; i++)
		tallies[0] = ~0UL / i; /* divide */
}

static SCENE void guesses(void)
{
	for (unsigned long i = 0, random = 1; i < rounds / 2; i++) {
		random = random * 6364136223846793005 + 1;
		if (random >> 63) /* unpredictable */
			tallies[0] = 1;
	}
}

/* Each goes on until both have done their rounds, so that they overlap however they are run. */
static SCENE void *tally(void *counter)
{
	static int cpus;
	volatile long *own = counter;

	pin(__atomic_fetch_add(&cpus, 1, __ATOMIC_RELAXED));
	for (int done = 0; working; done++) {
		for (long i = 0; i < rounds; i++)
			*own += i; /* shared line */
		if (done == 20)
			__atomic_fetch_sub(&working, 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

static void share(volatile long *first, volatile long *second)
{
	pthread_t other;

	pthread_create(&other, NULL, tally, (void *)second);
	tally((void *)first);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
	const char *scene = argv[1];
	volatile long *heap = aligned_alloc(64, 64);

	rounds = atol(argv[2]);
	if (!strcmp(scene, "walks")) {
		for (long i = 0; i < rounds; i++)
			by_rows();
		for (long i = 0; i < rounds; i++)
			by_columns();
	} else if (!strcmp(scene, "false-sharing")) {
		share(&tallies[0], &tallies[1]);
	} else if (!strcmp(scene, "true-sharing")) {
		share(heap, heap);
	} else if (!strcmp(scene, "pipeline")) {
		divides();
		guesses();
		steady();
	} else if (!strcmp(scene, "two-cores")) {
		pin(0);
		spin_a();
		pin(1);
		spin_b();
	} else {
		steady();
	}
	return 0;
}
