/* What collector.c, which begins and ends a collection, shares with its loop. */
#pragma once

#include "collect/collector.h"
#include "collect/control.h"
#include "collect/launch.h"
#include "collect/output.h"
#include "collect/sources.h"
#include "collect/targets.h"

struct collector {
	struct collection collection;
	struct sources sources;
	struct launch launch;
	struct inheritance inheritance;
	struct output output;
	target_watches targets;
	int signals;
	int listeners[2]; /* the command's own session, and the one that other terminals look for */
	uint64_t origin, command_began, command_ended;
	uint64_t full_at; /* the size at which the recording ends or rolls; 0 for none */
	bool delayed; /* --delay has yet to switch sampling on */
	bool interrupted, ending;
	struct control_request stop; /* answered once the recording is finished */
};

/* Samples until the collection ends. Fails only if the recording cannot be written. */
bool collector_loop(struct collector *collector, GError **error);
/* Reads the signals that have arrived, and passes on to the command those meant for it. */
void collector_take_signals(struct collector *collector);
/* Pauses or resumes, which overrules a --delay that is still running. */
bool collector_set_sampling(struct collector *collector, bool on, GError **error);
