/*
 * Keeps the branch records of samples, as paths. An event's first samples all keep theirs; after
 * that ever fewer do, so a run of any length has few more paths than it has sampled locations.
 */
#pragma once

#include "reduce/locate.h"

struct path_tally {
	uint64_t samples;
	ARRAY(uint16_t) by_location; /* the same, for as long as it matters */
};

struct path_keeper {
	unsigned depth; /* the most records in a path */
	ARRAY(struct path_tally) tallies; /* by event type */
};

/* Also for when the recording's rows have been renumbered. The depth stays. */
void path_keeper_free(struct path_keeper *keeper);

/* `sample` is the stored form of `record`. */
void path_keeper_add(struct path_keeper *keeper, struct locator *locator, struct program *program,
		     const struct sample_record *record, const struct sample *sample);
