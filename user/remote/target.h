/* Running sepctl on a target, and bringing back what it records. */
#pragma once

#include "base/error.h"

struct target {
	const char *host;
	bool sudo;
};

/* A recording stays on the target, under a name of this kind, until it has been fetched. */
char *target_new_run(void);
/* That of `start`. Root's collection and the user's are two, and each `stop` takes its own. */
const char *target_background_run(const struct target *target);

/* Each runs `sepctl WORDS`, and returns its exit status. */
int target_run(const struct target *target, char *const *words, GError **error);
/* For `start` and `stop`, whose recording is the background run's. */
int target_start(const struct target *target, char *const *words, GError **error);
int target_stop(const struct target *target, char *const *words, GError **error);

/*
 * The same for a command that must outlive the connection. Ctrl-C is passed on. Returns its exit
 * status, or sets the error if the connection was lost.
 */
int target_run_guarded(const struct target *target, char *const *words, const char *run, int input,
		       GError **error);

struct receiver {
	/* Opens the local file for a fetched one, whose `name` is a plain one; -1 on failure. */
	int (*open)(void *context, const char *name, GError **error);
	/* Called when that file is whole. */
	bool (*finish)(void *context, const char *name, int fd, GError **error);
	/* Called once all have come. Only if it succeeds are they deleted on the target. */
	bool (*keep)(void *context, GError **error);
	void *context;
};

/*
 * Moves a run's recordings here; or, for NULL, those of every run that was not fetched. A run that
 * is still going on is left alone.
 */
bool target_fetch(const struct target *target, const char *run, const struct receiver *receiver,
		  GError **error);

/* Makes SIGINT and SIGTERM interrupt guarded commands, rather than this process. */
void target_catch_interrupts(void);
/* The signal that did so, or 0. */
int target_interrupted_by(void);
