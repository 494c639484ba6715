/*
 * Threads that hardly run, beside one that works. Those named "idle-" have nothing to do, and those
 * named "held-" are held up, or hold up others. With "awaits", the worker waits for a back end.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <unistd.h>

#include "spin.h"

SPINNER(work)

enum { STEPS = 20, NAP_US = 20000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t never, done;
static int replies[2], polled[2];

static void be(const char *name)
{
	pthread_setname_np(pthread_self(), name);
}

static void *park(void *unused)
{
	be("idle-parked");
	for (;;)
		sem_wait(&never);
}

static void *tick(void *unused)
{
	be("idle-timer");
	for (int events = epoll_create1(0);;)
		epoll_wait(events, &(struct epoll_event){ 0 }, 1, 5 * NAP_US / 1000);
}

static void *retry(void *unused)
{
	be("held-sleep");
	while (sem_trywait(&never))
		usleep(5 * NAP_US);
	return NULL;
}

static void *query(void *unused)
{
	struct pollfd reply = { polled[0], POLLIN };

	be("held-poll");
	for (char byte; poll(&reply, 1, -1) == 1 && read(reply.fd, &byte, 1) == 1;)
		;
	return NULL;
}

static void *contend(void *unused)
{
	be("held-mutex");
	pthread_mutex_lock(&mutex);
	return NULL;
}

static void *lock_file(void *path)
{
	be("held-file");
	flock(open(path, O_RDONLY), LOCK_EX);
	return NULL;
}

static void *receive(void *unused)
{
	be("held-reply");
	for (char byte; read(replies[0], &byte, 1) == 1;)
		;
	return NULL;
}

static void *serve(void *unused)
{
	be("held-backend");
	for (int events = epoll_create1(0);;) {
		epoll_wait(events, &(struct epoll_event){ 0 }, 1, NAP_US / 1000);
		sem_post(&done);
	}
}

static void start(void *(*function)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, function, argument))
		abort();
}

int main(int argc, char **argv)
{
	bool awaits = !strcmp(argv[1], "awaits");

	be("worker");
	if (pipe(replies) || pipe(polled) || flock(open(argv[0], O_RDONLY), LOCK_EX))
		return 1;
	sem_init(&never, 0, 0);
	sem_init(&done, 0, 0);
	pthread_mutex_lock(&mutex);
	start(park, NULL);
	start(tick, NULL);
	start(contend, NULL);
	start(lock_file, argv[0]);
	start(receive, NULL);
	start(retry, NULL);
	start(query, NULL);
	if (awaits)
		start(serve, NULL);
	for (int step = 0; step < STEPS; step++) {
		work(0.01);
		if (write(replies[1], "", 1) != 1 || write(polled[1], "", 1) != 1)
			return 1;
		/* Only a reply that is still to come counts, however slowly this thread ran. */
		while (awaits && !sem_trywait(&done))
			;
		for (int n = 0; awaits && n < 2; n++)
			sem_wait(&done);
	}
	return 0;
}
