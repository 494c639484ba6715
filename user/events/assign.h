/* Counter assignment: which counter of one core type each event gets, and in which group. */
#pragma once

#include "events/constraints.h"

struct demand {
	uint64_t counters; /* those that would do; not empty */
	bool pair; /* it takes the next counter too */
	bool joined; /* it must count whenever the demand before it does */
	bool pinned; /* it should have a counter to itself, even if that adds a group */
	enum extra_register extra;
	uint64_t extra_value;
	bool first_register_only; /* of the two offcore ones */

	/* The result. */
	uint8_t counter;
	uint8_t extra_number; /* which register of its kind */
	uint8_t group; /* as in sep/control.h */
};

/* Assigns them all at once, in group 0, if there is any way to. Fixed counters are used first. */
bool assign_together(struct demand *demands, unsigned count);

/*
 * The same where it can be done. Otherwise those that can have a counter to themselves, without
 * adding a group, stay in group 0, and the rest are multiplexed in groups from 1 on.
 * False only if joined demands exclude one another.
 */
bool assign_in_groups(struct demand *demands, unsigned count);
