/*
 * Which threads were idle: asleep until there is something to do, while the work went on elsewhere.
 * docs/waits.md gives the rules. In doubt, a thread is not idle.
 */
#pragma once

#include "profile/profile.h"

/* A flag for each row of the recording's threads. The run keeps them. NULL if it has no waits. */
const bool *run_idle_threads(struct run *run);

/* Whether a hit is a wait of an idle thread, which is what `filter.idle` chooses by. */
static inline bool hit_is_idle(const struct recording *recording, const bool *idle_threads,
			       const struct hit *hit)
{
	enum event_kind state = recording->event_types.items[hit->state].kind;

	return idle_threads && idle_threads[hit->sample.thread] &&
	       (state == KIND_BLOCKED || state == KIND_RUNNABLE);
}

/* Adds a note on the waits that the profile's filter leaves out as idle, if there are any. */
void idle_note(struct profile *profile);
