/* Fills in the graph's flags, branches and exits, by going once through each routine. */
#pragma once

#include "resolve/skid/graph.h"

/* One thread's. */
struct sweeper {
	struct graph *graph;
	struct decoder *decoders[2];
	landmark_list landmarks; /* of the routine in hand, with a node in place of each offset */
};

/* Lends its decoders through `decoders`, unless that is NULL. */
struct sweeper *sweeper_new(struct graph *graph, struct decoder *decoders[2]);
void sweeper_free(struct sweeper *sweeper);

/* These take the routines that are not yet swept. */
void sweep_region(struct sweeper *sweeper, uint32_t module);
void sweep_all_regions(struct graph *graph);

/* Marks the landings of the routine in hand, and tells its exits which tables they use. */
void sweep_jump_tables(struct sweeper *sweeper, const struct routine *routine);
