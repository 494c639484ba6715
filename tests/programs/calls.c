/* Makes a known number of calls, from threads and from a child process too. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define REAL __attribute__((noinline, noipa))
#define STAY() __asm__ volatile("" : : : "memory")

static long scale = 1;

REAL void counted_quick(void)
{
	STAY();
}

REAL void counted_slow(void)
{
	for (int i = 0; i < 50; i++)
		STAY();
}

REAL void often(void)
{
	for (long i = 0; i < 3000 * scale; i++)
		counted_quick(); /* the frequent call */
}

REAL void *seldom(void *unused)
{
	for (long i = 0; i < 500 * scale; i++) {
		counted_quick();
		counted_slow();
		STAY();
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	scale = argc > 1 ? atol(argv[1]) : 1;
	if (!fork()) {
		seldom(NULL);
		_exit(0);
	}
	wait(NULL);
	pthread_create(&thread, NULL, seldom, NULL);
	often();
	pthread_join(thread, NULL);
	return 0;
}
