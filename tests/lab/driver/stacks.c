/* stacks chain|deep|wide|wild|thread|signal|kernel ROUNDS: spins with a stack of a known shape. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum { DEPTH = 1000, WIDE_BYTES = 100 << 10 };

static unsigned long rounds;

FRAME static void spin(void)
{
	for (volatile unsigned long i = 0; i < rounds; i++)
		continue;
}

FRAME static void third(void)
{
	spin();
}

FRAME static void second(void)
{
	third();
}

FRAME static void first(void)
{
	second();
}

FRAME static void recurse(int depth)
{
	depth ? recurse(depth - 1) : spin();
}

/* Most of this frame is never touched, so its pages are not there to be copied. */
FRAME static void wide(void)
{
	volatile char frame[WIDE_BYTES];

	frame[0] = frame[WIDE_BYTES - 1] = 1;
	first();
}

/* Code without frame pointers leaves anything in the register; here, where nothing is mapped. */
FRAME static void wild(void)
{
	unsigned long *saved = __builtin_frame_address(0), proper = *saved;

	*(volatile unsigned long *)saved = 1UL << 40;
	first();
	*(volatile unsigned long *)saved = proper;
}

FRAME static void *in_thread(void *unused)
{
	wide();
	return NULL;
}

FRAME static void in_handler(int number)
{
	first();
}

FRAME static void ask_kernel(void)
{
	for (unsigned long i = 0; i < rounds; i++)
		getppid();
}

int main(int argc, char **argv)
{
	static char signal_stack[64 << 10];
	pthread_t thread;

	rounds = strtoul(argv[2], NULL, 0);
	if (!strcmp(argv[1], "chain")) {
		first();
	} else if (!strcmp(argv[1], "deep")) {
		recurse(DEPTH - 1);
	} else if (!strcmp(argv[1], "wide")) {
		wide();
	} else if (!strcmp(argv[1], "wild")) {
		wild();
	} else if (!strcmp(argv[1], "thread")) {
		pthread_create(&thread, NULL, in_thread, NULL);
		pthread_join(thread, NULL);
	} else if (!strcmp(argv[1], "signal")) {
		sigaltstack(&(stack_t){ signal_stack, 0, sizeof(signal_stack) }, NULL);
		sigaction(SIGUSR1,
			  &(struct sigaction){ .sa_handler = in_handler, .sa_flags = SA_ONSTACK },
			  NULL);
		raise(SIGUSR1);
	} else {
		ask_kernel();
	}
	return 0;
}
