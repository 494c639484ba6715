/* Runs one collection from beginning to end, in this process. */
#pragma once

#include <sys/resource.h>

#include "collect/source.h"

struct collector_hooks {
	/* Sampling is on (or paused, as planned), and the command has begun. May be NULL. */
	void (*started)(void *context, struct recording *recording);
	/* Sampling is over: add the names. `module_files` is as in struct resolve_options. */
	bool (*name)(void *context, struct recording *recording, const int *module_files,
		     GError **error);
	void *context;
	/* The recording's file was moved or deleted, and it has a new path. May be NULL. */
	void (*moved)(void *context, struct recording *recording);
	bool disposable; /* the recording is not kept, so it is neither rescued nor left unnamed */
};

struct outcome {
	struct recording *recording; /* finished, and the caller's to free; NULL on failure */
	int status; /* the command's */
	uint64_t command_time; /* from its exec to its end */
	int signal; /* as in struct launch: sepctl should die by it */
	int interrupted; /* the signal that asked for the end, or 0 */
};

/*
 * Ends with the command; or, without one, with the processes given or an interruption; or with the
 * duration, `sepctl stop` or a failed write, which the command outlives and is waited for.
 * An interrupt while names are found ends the process.
 */
bool collector_run(const struct plan *plan, const struct collector_hooks *hooks,
		   struct outcome *outcome, GError **error);
