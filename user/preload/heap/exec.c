// SPDX-License-Identifier: MIT
/*
 * Tells sepctl the name of each program that is started, so that it can say which never loaded this
 * library. These may run in the child of vfork, and so change nothing but the ring.
 */
#include <spawn.h>
#include <stdarg.h>
#include <string.h>

#include "preload/heap/library.h"

typedef int spawner(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
		    const posix_spawnattr_t *attributes, char *const words[],
		    char *const environment[]);

static struct {
	int (*execve)(const char *path, char *const words[], char *const environment[]);
	int (*execvpe)(const char *name, char *const words[], char *const environment[]);
	spawner *posix_spawn, *posix_spawnp;
} next;

void exec_start(void)
{
	FIND_NEXT(execve);
	FIND_NEXT(execvpe);
	FIND_NEXT(posix_spawn);
	FIND_NEXT(posix_spawnp);
}

/* The name is the one that the kernel gives the process. */
static void tell(enum heap_event_kind kind, const char *path)
{
	KEEP_ERRNO;
	struct heap_event event = { 0 };

	library_start();
	if (!path || !channel_ready())
		return;

	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	memcpy(event.text, name, strnlen(name, sizeof(process->ring->name) - 1));
	channel_put(channel_tickets(1), kind, event);
}

/* The value of `call`, which is 0, if it returns at all, once the program has been started. */
#define LAUNCH(path, call)                          \
	({                                          \
		tell(HEAP_LAUNCH, path);            \
		int failure_ = call;                \
		if (failure_)                       \
			tell(HEAP_NO_LAUNCH, path); \
		failure_;                           \
	})

static int launch_file(const char *path, char *const words[], char *const environment[])
{
	return LAUNCH(path, next.execve(path, words, environment));
}

static int launch_by_name(const char *name, char *const words[], char *const environment[])
{
	return LAUNCH(name, next.execvpe(name, words, environment));
}

EXPORT int execve(const char *path, char *const words[], char *const environment[])
	__attribute__((alias("launch_file")));
EXPORT int execvpe(const char *name, char *const words[], char *const environment[])
	__attribute__((alias("launch_by_name")));

EXPORT int execv(const char *path, char *const words[])
{
	return launch_file(path, words, environ);
}

EXPORT int execvp(const char *name, char *const words[])
{
	return launch_by_name(name, words, environ);
}

static int launch_list(__typeof__(execve) *launch, const char *path, const char *first,
		       va_list rest, bool has_environment)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *word = first; word; word = va_arg(counted, const char *))
		count++;
	va_end(counted);

	char *words[count];

	words[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		words[i] = va_arg(rest, char *);
	return launch(path, words, has_environment ? va_arg(rest, char **) : environ);
}

#define WITH_LIST(function, launch, has_environment)                                   \
	EXPORT int function(const char *path, const char *first, ...)                  \
	{                                                                              \
		va_list rest;                                                          \
		va_start(rest, first);                                                 \
		int failure = launch_list(launch, path, first, rest, has_environment); \
		va_end(rest);                                                          \
		return failure;                                                        \
	}

WITH_LIST(execl, launch_file, false)
WITH_LIST(execle, launch_file, true)
WITH_LIST(execlp, launch_by_name, false)

#define SPAWNER(function)                                                                         \
	EXPORT int function(pid_t *pid, const char *path,                                         \
			    const posix_spawn_file_actions_t *actions,                            \
			    const posix_spawnattr_t *attributes, char *const words[],             \
			    char *const environment[])                                            \
	{                                                                                         \
		return LAUNCH(path,                                                               \
			      next.function(pid, path, actions, attributes, words, environment)); \
	}

SPAWNER(posix_spawn)
SPAWNER(posix_spawnp)
