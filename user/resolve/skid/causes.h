/* What the two methods of correction share: the samples that they work on, and their answer. */
#pragma once

#include "events/event.h"
#include "machine/calibration.h"
#include "resolve/skid/predecessors.h"

/* A point to be corrected. */
struct suspect {
	uint32_t point, node;
	uint64_t count;
};

typedef ARRAY(struct suspect) suspect_list;

/* Suspects are in address order, and so their points and callers are in none. */
static inline void suspects_fetch_ahead(const struct graph *graph, const suspect_list *suspects,
					const struct suspect *suspect)
{
	enum { NEAR = 6, FAR = 12 };
	const struct point *points = graph->recording->points.items;

	if (array_last(suspects) - suspect < FAR)
		return;
	__builtin_prefetch(&points[suspect[FAR].point]);
	__builtin_prefetch(&graph->recording->locations.items[points[suspect[NEAR].point].from]);
}

/* From 0 up to 1, evenly spread over the points, so that their roundings cancel out. */
static inline double suspect_offset(const struct suspect *suspect)
{
	return (uint32_t)(suspect->point * 2654435769U) / 4294967296.0;
}

struct cause {
	uint32_t node;
	uint32_t flags; /* as in struct blame */
	uint32_t returns_to; /* if the cause is in a callee: the node after the call */
	float weight;
};

typedef ARRAY(struct cause) cause_list;

/* Appends a point's blames, in proportion to the weights, and empties the list. */
void causes_commit(struct graph *graph, const struct suspect *suspect, cause_list *causes);
/* Until this is called, once, the blames hold nodes in place of locations. */
void causes_settle(struct graph *graph);

/* How much time an instruction is likely to take, where a simple addition takes 1. */
float likely_cost(const struct instruction *instruction);

/* Corrects the samples of one event whose interrupt comes right after the cause. */
void skid_step_back(struct graph *graph, const suspect_list *suspects, bool by_cost);
/* Corrects those of an event whose interrupt comes some way after it. */
void skid_spread_back(struct graph *graph, const suspect_list *suspects, enum event_cause cause,
		      const struct skid *skid);
