/* Running sepctl on a target. */
#pragma once

#include "base/error.h"

/* Where things are kept on a target, in the shell's terms. */
#define TARGET_HOME "\"${XDG_CACHE_HOME:-$HOME/.cache}\"/sep"

/* Puts this sepctl on the host, unless this very build is there already. */
bool kit_install(const char *host, GError **error);

/*
 * Each host has its own, since the machines of a cluster often share one home. A run is a directory
 * in it that holds `out`: a recording, or a bench's directory of them; `pid`, unless it is in the
 * background; and `status`, once it is known to have ended. It stays until it has been fetched.
 */
#define RUNS TARGET_HOME "/runs/\"$(uname -n)\""

struct target {
	const char *host;
	bool sudo;
};

/* The run of `start`. Root's collection and the user's are two, and each `stop` takes its own. */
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

/* Makes SIGINT and SIGTERM interrupt guarded commands, rather than this process. */
void target_catch_interrupts(void);
/* The signal that did so, or 0. */
int target_interrupted_by(void);
