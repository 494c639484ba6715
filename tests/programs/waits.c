/* Waits in known ways. The first argument chooses a scene, and the second is its size. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

#define STEP __attribute__((noipa))

SPINNER(work)

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Prints a thread's name, its life so far, and the kernel's account of its time, in seconds. */
static void testify(const char *name, double born)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	double ran = 0, queued = -1e9;

	if (file && fscanf(file, "%lf %lf", &ran, &queued) != 2)
		abort();
	printf("%s %f %f %f\n", name, now() - born, thread_seconds(), queued / 1e9);
}

static int there[2], back[2];
static double size, began;

STEP static void nap(void)
{
	usleep(size * 1e6);
	__asm__ volatile("");
}

STEP static int await_byte(int fd)
{
	char byte;

	return read(fd, &byte, 1) == 1;
}

static void send_byte(int fd)
{
	if (write(fd, "", 1) != 1)
		abort();
}

static void *listen_once(void *unused)
{
	pthread_setname_np(pthread_self(), "listener");
	await_byte(there[0]);
	work(size);
	testify("listener", began);
	return NULL;
}

/* The main thread naps, wakes the listener, competes with it for one CPU, and joins it. */
static void relay(void)
{
	pthread_t listener;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
	began = now();
	pthread_create(&listener, NULL, listen_once, NULL);
	nap();
	send_byte(there[1]);
	work(size / 2);
	pthread_join(listener, NULL);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

STEP static void await_condition(void)
{
	pthread_cond_wait(&condition, &mutex);
	__asm__ volatile("");
}

static void *serve(void *unused)
{
	pthread_setname_np(pthread_self(), "server");
	pthread_mutex_lock(&mutex);
	for (;;) {
		send_byte(STDOUT_FILENO);
		await_condition();
		work(size);
	}
}

/* A thread waits on a condition variable, and works once for each byte of input. */
static void rarely(void)
{
	pthread_t server;

	pthread_create(&server, NULL, serve, NULL);
	while (await_byte(STDIN_FILENO)) {
		pthread_mutex_lock(&mutex);
		pthread_cond_signal(&condition);
		pthread_mutex_unlock(&mutex);
	}
}

/* Two processes pass a byte to and fro. */
static void ping_pong(void)
{
	if (!fork()) {
		close(there[1]);
		while (await_byte(there[0]))
			send_byte(back[1]);
		_exit(0);
	}
	began = now();
	for (long i = 0; i < size; i++) {
		send_byte(there[1]);
		await_byte(back[0]);
	}
	testify("ping", began);
}

int main(int argc, char **argv)
{
	size = atof(argv[2]);
	if (pipe(there) || pipe(back))
		return 1;
	if (!strcmp(argv[1], "relay"))
		relay();
	else if (!strcmp(argv[1], "rarely"))
		rarely();
	else
		ping_pong();
	return 0;
}
