/* What the two methods of correction share: the samples that they work on, and their answer. */
#pragma once

#include "events/event.h"
#include "machine/calibration.h"
#include "resolve/skid/predecessors.h"

/* A point whose samples may have landed after their cause. */
struct skidded_point {
	uint64_t order; /* its module above its offset; an overlap does no harm */
	uint32_t point, node;
	uint64_t count;
};

typedef ARRAY(struct skidded_point) skidded_list;

/* From 0 up to 1, evenly spread over the points, so that their roundings cancel out. */
static inline double skidded_offset(const struct skidded_point *skidded)
{
	return (uint32_t)(skidded->point * 2654435769U) / 4294967296.0;
}

struct cause {
	uint32_t node;
	uint32_t flags; /* as in struct blame */
	uint32_t returns_to; /* if the cause is in a callee: the node after the call */
	float weight;
};

typedef ARRAY(struct cause) cause_list;

/* Appends a point's blames, in proportion to the weights, and empties the list. */
void causes_commit(struct graph *graph, const struct skidded_point *skidded, cause_list *causes);
/* Until this is called, once, the blames hold nodes in place of locations. */
void causes_settle(struct graph *graph);

/* How much time an instruction is likely to take, where a simple addition takes 1. */
float likely_cost(const struct instruction *instruction);

/* Corrects the samples of one event whose interrupt comes right after the cause. */
void skid_step_back(struct graph *graph, const skidded_list *skidded_points, bool by_cost);
/* Corrects those of an event whose interrupt comes some way after it. */
void skid_spread_back(struct graph *graph, const skidded_list *skidded_points,
		      const struct event_type *event_type, const struct skid *skid);
