/* Signals and the command's end: news in the collector's loop, and a way out once that is over. */
#pragma once

#include "collect/launch.h"

struct signals {
	int fd;
	struct launch *launch;
	int interrupted; /* by this one */
	uint64_t interrupted_at, command_ended;

	/* For the thread that looks for them while the collection ends. */
	GThread *watcher;
	int watch_done, waiting_stop;
	_Atomic bool saved; /* every sample is in the file */
	const char *_Atomic path; /* of that file; interned */
};

/* Passes signals on, and notes the command's end. Returns a signal that says to end, or 0. */
int signals_take(struct signals *signals);
void signals_wait_for_command(struct signals *signals);

/*
 * The end of a collection can take long, and has no loop that could look for signals. So a thread
 * looks for them meanwhile, and ends the process, leaving a recording that has no names yet.
 * Ctrl-C does not reach a collector in the background, but closes `waiting_stop`, unless that is
 * -1.
 */
void signals_watch(struct signals *signals, const char *path, int waiting_stop);
void signals_end_watch(struct signals *signals);
