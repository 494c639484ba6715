/* The instructions that can run just before another, and which of them a sample leaves open. */
#pragma once

#include "resolve/skid/graph.h"

enum way_kind {
	WAY_FALL,
	WAY_JUMP,
	WAY_INDIRECT,
	WAY_CALL, /* the instruction is in the caller */
	WAY_RETURN, /* it is in a callee */
	WAY_UNSEEN, /* a call stands in for a callee whose code is unknown */
	WAY_KINDS
};

struct way {
	uint32_t node;
	uint8_t kind; /* enum way_kind */
	bool guessed; /* there may be other ways, which cannot be seen */
	bool witnessed; /* the register that it jumps through held the sampled address */
};

typedef ARRAY(struct way) way_list;

/* Adds to the graph the indirect call or tail call that a sample's evidence shows. */
void ways_learn(struct graph *graph, const struct point *point, uint32_t node);

/* Each of these replaces what the list holds. With too many branches to weigh, it is empty. */
void ways_into(struct graph *graph, uint32_t node, uint32_t most_branches, way_list *ways);
void ways_of_point(struct graph *graph, const struct point *point, uint32_t node, way_list *ways);
