/* The profiled command. It is forked first and held, so that sampling can start before its exec. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/error.h"
#include "collect/plan.h"

/* What the collector changes in its own process, and the command must not inherit. */
struct inheritance {
	sigset_t signal_mask;
	struct rlimit open_files;
};

/* Call once, at the start: sepctl waits for its children even if it was told to ignore them. */
void launch_init(void);

/* Raises the limit on open files, and blocks signals. Returns a signalfd for those, or -1. */
int launch_take_over_process(struct inheritance *inheritance);
/* Undoes that, and ends the witness that launch_hold has started. */
void launch_hand_back_process(const struct inheritance *inheritance);

/* The command's environment, which the caller frees. */
char **launch_environment(const struct plan *plan);
/* Where the command's PATH, which under sudo is not ours, has a program; or NULL. */
char *launch_find_program(const struct plan *plan, const char *name);

struct launch {
	pid_t pid; /* 0 if there is none, or once it has been waited for */
	pid_t first_pid; /* the same, but it stays: its signals may be read after its end */
	int channel; /* to the child while it is held; then -1 */
	int status; /* as a shell gives it: 128 + the number of a fatal signal */
	int signal; /* that killed it, or an interrupt that came too late to; otherwise 0 */
	int stopped_by; /* 0 while it runs */
	bool ended, asked_to_stop;
};

/* Forks the command, which waits for launch_release. Call after launch_take_over_process. */
bool launch_hold(struct launch *launch, const struct plan *plan, char **environment,
		 const struct inheritance *inheritance, GError **error);
/* Lets it exec, and fails if it could not. */
bool launch_release(struct launch *launch, const struct plan *plan, GError **error);

/* Whether it has ended; sets `status` if so. One that was never released ends at once. */
bool launch_reap(struct launch *launch, bool wait);

/* Reads that signalfd, and passes signals on to the command. Returns one that says to end, or 0. */
int launch_take_signals(struct launch *launch, int signals);
/* A shell ends a loop only for a program that died by the signal. It leaves no core. */
_Noreturn void launch_die_by(int signal);
/* A status from wait(), as `status` has it. */
int launch_shell_status(int wait_status);
