/* Where one event's samples landed, by instruction, and what that shows of stalls. */
#pragma once

#include "resolve/skid/causes.h"

struct node_heat {
	uint32_t node;
	float samples;
};

struct heat {
	struct graph *graph;
	TABLE(struct node_heat) nodes;
};

struct heat heat_of(struct graph *graph, const skidded_list *skidded_points);
void heat_free(struct heat *heat);

static inline float heat_at(struct heat *heat, uint32_t node)
{
	uint32_t row = graph_flags(heat->graph, node) & NODE_SAMPLED
			       ? table_find_key(&heat->nodes, &node, sizeof(node))
			       : TABLE_ABSENT;

	return row == TABLE_ABSENT ? 0 : heat->nodes.items[row].samples;
}

/* The cycles that the usual load loses, on average. */
#define STALL_OF_LOAD 0.7F

/* And one that misses the nearer caches. */
enum { LONG_STALL = 40 };

/* The misses of an access to memory, beside the usual load's. */
static inline float usual_misses(enum effort effort)
{
	return effort >= EFFORT_LOAD ? 1 : effort == EFFORT_STORE ? 0.5F : 0.02F;
}

/*
 * A delay in time mostly runs out while the processor waits. So whatever the event, its samples
 * heap up just after the instructions that stall, and those are the ones that miss the cache. This
 * is the factor by which that changes the `usual` cycles that an instruction loses. `lag` is as
 * skid_lag gives it.
 */
float heat_stall_factor(struct heat *heat, unsigned lag, uint32_t node, float usual);
