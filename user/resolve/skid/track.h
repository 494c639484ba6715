/*
 * The code that branch records pass through, decoded once and laid out so that what runs without a
 * taken branch is a range of consecutive slots; and one path, unrolled over those slots.
 */
#pragma once

#include "resolve/skid/graph.h"

/* An instruction. Slot 0 is none. */
struct slot {
	uint32_t node;
	uint8_t flow, effort; /* as in struct instruction */
	bool uses_memory : 1, is_direct : 1;
	bool is_straight : 1; /* the slot before is the only way in */
};

static inline bool slot_branches(const struct slot *slot)
{
	return slot->flow != FLOW_NEXT && slot->flow != FLOW_STOP;
}

/* A recording's branch, as slots. It has no `from` unless the code bears it out. */
struct track_branch {
	uint32_t from, to;
	uint32_t end; /* the last slot that can be reached from `to` by falling through */
};

struct leader {
	uint32_t node, slot, end;
};

struct track {
	struct graph *graph;
	uint32_t event_type;
	ARRAY(struct slot) slots;
	TABLE(struct leader) leaders; /* the slots that are not straight */
	struct track_branch *branches; /* by row */
};

/* Lays out the branches that one event type's paths have. */
void track_init(struct track *track, struct graph *graph, uint32_t event_type);
void track_free(struct track *track);

/* Whether control can fall from a branch's target to a slot. */
static inline bool track_runs_to(struct track_branch branch, uint32_t slot)
{
	return branch.to && branch.to <= slot && slot <= branch.end;
}

/* What ran up to a taken branch, which is its last slot. */
struct run_of_code {
	uint32_t first, last;
	uint16_t cycles, flags; /* as in struct branch_step; no cycles if it began out of sight */
};

/* A path, as far back as the code bears it out. */
struct route {
	/* The newest record's target, and the furthest that control can have fallen from there. */
	uint32_t tail, tail_end;
	unsigned count;
	struct run_of_code runs[LONGEST_PATH]; /* newest first */
};

/* Makes quicker the routes from a step that is soon to come, and from a later one. */
static inline void track_prefetch(const struct track *track, uint32_t soon, uint32_t later)
{
	enum { USUAL_DEPTH = 5 };
	const struct branch_step *steps = track->graph->recording->steps.items;

	__builtin_prefetch(&steps[later]);
	__builtin_prefetch(&steps[later - MIN(later, USUAL_DEPTH)]);
	for (unsigned age = 0; soon && age < USUAL_DEPTH; age++, soon = steps[soon].older)
		__builtin_prefetch(&track->branches[steps[soon].branch]);
}

/* From its newest step. False if nothing of it is borne out. */
bool track_route(const struct track *track, uint32_t newest, struct route *route);
/* A node's slot if it is in the route's tail, or 0. */
uint32_t track_slot_in_tail(const struct track *track, const struct route *route, uint32_t node);
