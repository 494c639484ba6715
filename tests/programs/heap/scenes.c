/* Allocates in known ways. The first argument chooses a scene. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keep.h"

#define MAKER(name)                        \
	SITE void *name(size_t size)       \
	{                                  \
		return KEEP(malloc(size)); \
	}

MAKER(early)
MAKER(late)
MAKER(brief)
MAKER(held)
MAKER(lost)
MAKER(big)
MAKER(small)

__attribute__((constructor)) static void before_main(void)
{
	free(early(11));
}

__attribute__((destructor)) static void after_main(void)
{
	free(late(13));
}

static void churn(long count)
{
	for (long i = 0; i < count; i++)
		free(brief(24));
}

/* 10 MB are live for a while, then 20 MB for an instant, then 1 MB for good. */
static void shape(char **arguments)
{
	void *blocks[100];

	churn(1000);
	for (int i = 0; i < 100; i++)
		blocks[i] = held(100000);
	usleep(100000);
	free(big(10000000));
	for (int i = 0; i < 100; i++)
		free(blocks[i]);
	lost(1000000);
	usleep(100000);
}

enum { THREADS = 4, SLOTS = 64 };
static void *slots[SLOTS];

/* Blocks pass between threads, so addresses are reused across them all the time. */
static void *trade(void *name)
{
	pthread_setname_np(pthread_self(), name);
	for (unsigned i = 0; i < 100000; i++) {
		void *block = KEEP(realloc(small(40), 200));

		free(__atomic_exchange_n(&slots[i * 7 % SLOTS], block, __ATOMIC_ACQ_REL));
	}
	return NULL;
}

static void threads(char **arguments)
{
	static char names[THREADS][8] = { "a", "b", "c", "d" };
	pthread_t all[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&all[i], NULL, trade, names[i]);
	for (int i = 0; i < THREADS; i++)
		pthread_join(all[i], NULL);
	for (int i = 0; i < SLOTS; i++)
		free(slots[i]);
}

/* Two children allocate, and free what they inherited; then one becomes another program. */
static void family(char **arguments)
{
	void *inherited = held(1000);

	for (int raw = 0; raw < 2; raw++) {
		if (!(raw ? _Fork() : fork())) {
			free(inherited);
			lost(500 + raw);
			closefrom(3);
			if (raw)
				execv(arguments[0], arguments);
			_exit(0);
		}
		wait(NULL);
	}
	churn(10);
}

static void die(char **arguments)
{
	churn(300000);
	lost(77);
	raise(atoi(arguments[0]));
}

static void plugins(char **paths)
{
	for (; *paths; paths++) {
		void *library = dlopen(*paths, RTLD_NOW);

		((void (*)(void))dlsym(library, "run"))();
		dlclose(library);
	}
}

SITE void *descend(int depth)
{
	return KEEP(depth ? descend(depth - 1) : big(1));
}

static void handler(int signal)
{
	held(2);
	KEEP(NULL);
}

/* push %rbp; mov %rsp, %rbp; mov %rdi, %rax; mov $3, %edi; call *%rax; pop %rbp; ret */
static const char generated[] = "\x55\x48\x89\xe5\x48\x89\xf8\xbf\3\0\0\0\xff\xd0\x5d\xc3";

SITE void *realigned(int size)
{
	_Alignas(64) char wide[64];
	char variable[size];

	KEEP(wide);
	KEEP(variable);
	return KEEP(brief(4));
}

static void odd_stacks(char **arguments)
{
	void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	descend(5000);
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	memcpy(code, generated, sizeof(generated));
	((void (*)(void *(*)(size_t)))code)(lost);
	realigned(100);
}

/* Sizes far below, near and far above any sampling distance, in a strict rhythm. */
static void rhythm(char **arguments)
{
	for (int i = 0; i < 4000; i++) {
		churn(1000);
		free(held(4000));
		lost(1000);
		if (i % 100 == 0)
			free(big(1000000));
	}
}

/* Runs each command, with 10 allocations before the first, 100 before the second, and so on. */
static void commands(char **lines)
{
	for (long count = 10; churn(count), *lines; count *= 10)
		if (system(*lines++))
			exit(1);
}

/* Goes on for far more than a ring holds once its input ends. */
static void outlive(char **arguments)
{
	puts("ready");
	fflush(stdout);
	getchar();
	churn(500000);
	puts("done");
}

int main(int argc, char **argv)
{
#define SCENE(name)                  \
	if (!strcmp(argv[1], #name)) \
	name(argv + 2)
	SCENE(shape);
	SCENE(threads);
	SCENE(family);
	SCENE(die);
	SCENE(plugins);
	SCENE(odd_stacks);
	SCENE(rhythm);
	SCENE(commands);
	SCENE(outlive);
	return 0;
}
