/* The process that hosts a runtime, as far as finding and trusting its files goes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct host {
	pid_t pid;
	pid_t own_pid; /* in its own namespace, which is what its files are named after */
	uid_t user;
	uint64_t start_ticks; /* when it was forked, since boot */
	uint64_t caught_signals;
	/* These stay usable after the process, and even its container, has gone. */
	int root, tmp;
	int proc; /* its directory in /proc, which is never a later process's; -1 if it had gone */
};

/* A process that has already gone is taken to have been the invoking user's, in our root. */
void host_open(struct host *host, pid_t pid);
void host_close(struct host *host);
bool host_is_gone(const struct host *host);
bool host_signal(const struct host *host, int number);
/* Whether the name of its executable begins so. */
bool host_runs(const struct host *host, const char *prefix);

/* Its command line or environment with newlines for NULs, or NULL. The caller frees it. */
char *host_text(const struct host *host, const char *file);
/* A variable in its environment, or NULL. The caller frees it. */
char *host_variable(const struct host *host, const char *name);

/*
 * Files that a profiled program chose or wrote. It may be another user's, in a container, and
 * we may be root, so no link is followed out of its root and nothing but plain files is opened.
 */

#define MOST_SIDE_FILE_BYTES (UINT64_C(1) << 30)

/* An O_PATH descriptor for a path as a process whose root is `root` sees it, or -1. */
int guarded_find(int root, const char *path);

/*
 * Opens a side file: one that is no link, has no other name, and is `owner`'s, or root's and
 * public. Fails with ENOENT if there is none, and EPERM if the one there is not to be trusted.
 */
int guarded_open(int directory, const char *name, uid_t owner);

/* Removes `name` if it is still the file that `fd` is open on. */
void guarded_remove(int directory, const char *name, int fd);

/* A copy of up to `most` bytes, which the writer cannot take away; NULL if there are none. */
GBytes *guarded_read(int fd, uint64_t most);

/* A connection to a socket, if it is that process's; else -1. Each use of it times out. */
int guarded_connect(int directory, const char *name, const struct host *host);
