/* What collector.c, which begins and ends a collection, shares with its loop. */
#pragma once

#include "collect/launch.h"
#include "collect/targets.h"
#include "collector/collector.h"
#include "collector/control.h"
#include "collector/output.h"
#include "collector/sources.h"

struct interruption {
	GThread *watcher;
	int done;
	_Atomic bool saved; /* every sample is in the file */
	const char *_Atomic path;
};

struct collector {
	struct collection collection;
	const struct collector_hooks *hooks;
	struct sources sources;
	struct launch launch;
	struct inheritance inheritance;
	struct output output;
	target_watches targets;
	int signals;
	struct listener listeners[2]; /* for its descendants, and for other terminals */
	uint64_t origin, command_began, command_ended;
	uint64_t full_at; /* the size at which the recording ends or rolls; 0 for none */
	bool delayed; /* --delay has yet to switch sampling on */
	bool ending;
	int interrupted; /* by this signal */
	uint64_t interrupted_at;
	struct interruption interruption;
	struct control_request stop; /* answered once the recording is finished */
};

/* Samples until the collection ends. Fails only if the recording cannot be written. */
bool collector_loop(struct collector *collector, GError **error);
/* Passes signals on, and notes the command's end. Returns a signal that says to end, or 0. */
int collector_take_signals(struct collector *collector);
/* Between these another thread does that, and ends the process on an interrupt. */
void collector_allow_interruption(struct collector *collector);
void collector_end_interruption(struct collector *collector);
/* Gives the recording a file again if it has lost its own, and says so. */
bool collector_rescue(struct collector *collector, GError **error);
/* Pauses or resumes, which overrules a --delay that is still running. */
bool collector_set_sampling(struct collector *collector, bool on, GError **error);
