#include "resolve/skid/track.h"

#include "base/sort.h"

/* Lays out all that falls through to a node, and all that it falls through to. */
static void lay_out(struct track *track, uint32_t node)
{
	const struct graph *graph = track->graph;
	uint32_t first_leader = track->leaders.count;

	while (graph_above(graph, node))
		node = graph_above(graph, node);
	do {
		struct instruction instruction = graph_instruction(graph, node);

		if (!graph_is_straight(graph, node))
			array_push(&track->leaders,
				   (struct leader){ .node = node, .slot = track->slots.count });
		array_push(&track->slots,
			   (struct slot){ .node = node,
					  .flow = instruction.flow,
					  .effort = instruction.effort,
					  .uses_memory = instruction.traits & TRAIT_MEMORY,
					  .is_direct = instruction.traits & TRAIT_DIRECT,
					  .is_straight = graph_is_straight(graph, node) });
		node += instruction.length;
	} while (graph_flags(graph, node) & NODE_FALLEN_TO);
	for (uint32_t i = first_leader; i < track->leaders.count; i++)
		track->leaders.items[i].end = track->slots.count - 1;
}

static struct leader track_find(struct track *track, uint32_t node)
{
	uint32_t top = node, distance = 0;

	if (!node)
		return (struct leader){ 0 };
	for (; graph_straight_above(track->graph, top); distance++)
		top = graph_above(track->graph, top);

	uint32_t row = table_find_key(&track->leaders, &top, sizeof(top));

	if (row == TABLE_ABSENT) {
		lay_out(track, top);
		row = table_find_key(&track->leaders, &top, sizeof(top));
	}
	if (row == TABLE_ABSENT)
		return (struct leader){ 0 };

	struct leader found = track->leaders.items[row];

	return (struct leader){ .node = node, .slot = found.slot + distance, .end = found.end };
}

static struct leader find_offset(struct track *track, uint32_t module, uint64_t offset)
{
	struct location location = { .offset = offset, .module = module };

	return track_find(track, recording_is_replaced(track->graph->recording, &location)
					 ? 0
					 : graph_node_of(track->graph, &location));
}

/*
 * An interrupt is recorded as a branch too, from wherever it struck. AMD names the comparison that
 * a conditional jump is fused with.
 */
static void confirm(const struct track *track, struct track_branch *branch)
{
	const struct slot *from = &track->slots.items[branch->from];

	if (branch->from && from->flow == FLOW_NEXT && branch->from + 1 < track->slots.count &&
	    from[1].flow == FLOW_CONDITIONAL)
		from = &track->slots.items[++branch->from];
	if (!branch->to || !slot_branches(from) ||
	    (from->is_direct &&
	     graph_instruction(track->graph, from->node).target !=
		     graph_address(track->graph, track->slots.items[branch->to].node)))
		branch->from = 0;
}

/* In address order, the graph has each function at hand. */
struct branch_end {
	uint64_t order;
	uint32_t branch;
	bool is_target;
};

void track_init(struct track *track, struct graph *graph, uint32_t event_type)
{
	const struct recording *recording = graph->recording;
	ARRAY(struct branch_end) ends = { 0 };

	*track = (struct track){ .graph = graph,
				 .event_type = event_type,
				 .branches =
					 g_new0(struct track_branch, recording->branches.count) };
	array_resize(&track->slots, 1);
	for_each(count, &recording->names.branch_counts) {
		const struct taken_branch *branch = &recording->branches.items[count->branch];

		if (count->event_type != event_type)
			continue;
		array_push(&ends,
			   (struct branch_end){ .order = (uint64_t)branch->from_module << 48 ^
							 branch->from,
						.branch = count->branch });
		array_push(&ends, (struct branch_end){ .order = (uint64_t)branch->to_module << 48 ^
								branch->to,
						       .branch = count->branch,
						       .is_target = true });
	}
	array_sort_by_first(&ends);
	for_each(end, &ends) {
		const struct taken_branch *branch = &recording->branches.items[end->branch];
		struct track_branch *own = &track->branches[end->branch];
		struct leader found =
			end->is_target ? find_offset(track, branch->to_module, branch->to)
				       : find_offset(track, branch->from_module, branch->from);

		*(end->is_target ? &own->to : &own->from) = found.slot;
		own->end = end->is_target ? found.end : own->end;
	}
	for_each(end, &ends)
		if (end->is_target)
			confirm(track, &track->branches[end->branch]);
	array_free(&ends);
}

void track_free(struct track *track)
{
	array_free(&track->slots);
	table_free(&track->leaders);
	g_free(track->branches);
}

bool track_route(const struct track *track, uint32_t newest, struct route *route)
{
	const struct branch_step *steps = track->graph->recording->steps.items;
	const struct branch_step *step = &steps[newest];
	struct track_branch branch = track->branches[step->branch];

	route->tail = branch.to;
	route->tail_end = branch.end;
	for (route->count = 0; branch.from && route->count < LONGEST_PATH;
	     step = &steps[step->older]) {
		struct run_of_code *run = &route->runs[route->count++];
		uint32_t last = branch.from;

		branch = track->branches[steps[step->older].branch];
		*run = (struct run_of_code){ .first = branch.to,
					     .last = last,
					     .cycles = branch.from ? step->cycles : 0,
					     .flags = step->flags };
		if (track_runs_to(branch, last))
			continue;
		run->cycles = 0;
		for (run->first = last; track->slots.items[run->first].is_straight;)
			run->first--;
		break;
	}
	return route->tail;
}

static int by_node(const void *node, const void *slot)
{
	return COMPARE(*(const uint32_t *)node, ((const struct slot *)slot)->node);
}

uint32_t track_slot_in_tail(const struct track *track, const struct route *route, uint32_t node)
{
	const struct slot *slots = track->slots.items;
	const struct slot *found =
		bsearch(&node, slots + route->tail, route->tail_end + 1 - route->tail,
			sizeof(*slots), by_node);

	return found ? found - slots : 0;
}
