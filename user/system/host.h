/* The process that hosts a runtime, as far as finding and trusting its files goes. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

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
/* Whether the name of its executable begins so. */
bool host_runs(const struct host *host, const char *prefix);

/* Its command line or environment with newlines for NULs, or NULL. The caller frees it. */
char *host_text(const struct host *host, const char *file);
/* A variable in its environment, or NULL. The caller frees it. */
char *host_variable(const struct host *host, const char *name);
