/*
 * A timer's interrupt is taken when the instruction that the processor was waiting for is done,
 * so the cause is whichever instruction ran last. docs/skid.md explains the rules.
 */
#include "resolve/skid_causes.h"

enum { NEIGHBOURS = 8, LOOP_TURNS = 4, WITNESS_FACTOR = 200, FUSED_RATIO = 16, SLOW_RATIO = 8 };

struct stepper {
	struct graph *graph;
	bool by_cost;
	ARRAY(float) heat; /* the uncorrected samples at each node */
	way_list ways;
	cause_list causes;
	ARRAY(float) activities;
};

static float heat_at(const struct stepper *stepper, uint32_t node)
{
	return node < stepper->heat.count ? stepper->heat.items[node] : 0;
}

/*
 * How often an instruction runs, judged by the samples of the quick instructions just before it.
 * A slow one says little about that, since its samples may come from a few long waits; they count
 * only towards *activity.
 */
static float busyness(const struct stepper *stepper, uint32_t node, float *activity)
{
	float quick_heat = 0, quick_cost = 1;

	*activity = 0.1F + heat_at(stepper, node);
	for (unsigned i = 0; i < NEIGHBOURS && graph_is_straight(stepper->graph, node); i++) {
		const struct instruction *above = graph_instruction(stepper->graph, node - 1);

		if (above->effort <= EFFORT_NEAR_MEMORY || !stepper->by_cost) {
			quick_heat += heat_at(stepper, node);
			quick_cost += stepper->by_cost ? likely_cost(above) : 1;
		}
		*activity += heat_at(stepper, --node);
	}
	return 1 + quick_heat / quick_cost;
}

/*
 * Some processors retire a compare and its jump as one, and so never stop between the two. There
 * the wait for a compare's memory operand shows after the jump.
 */
static uint32_t unfuse(const struct stepper *stepper, uint32_t jump, uint32_t sampled)
{
	const struct graph *graph = stepper->graph;
	const unsigned wanted = TRAIT_COMPARES | TRAIT_MEMORY;

	if (stepper->by_cost && graph_instruction(graph, jump)->flow == FLOW_CONDITIONAL &&
	    graph_is_straight(graph, jump) &&
	    (graph_instruction(graph, jump - 1)->traits & wanted) == wanted &&
	    heat_at(stepper, jump) * FUSED_RATIO < heat_at(stepper, sampled))
		return jump - 1;
	return jump;
}

/* Interrupts that were held back arrive up to two instructions after they are let in. */
static bool follows_unmasking(const struct graph *graph, uint32_t node)
{
	return graph_instruction(graph, node)->traits & TRAIT_UNMASKS ||
	       (graph_above(graph, node) &&
		graph_instruction(graph, node)->effort != EFFORT_SERIAL &&
		graph_instruction(graph, node - 1)->traits & TRAIT_UNMASKS);
}

static struct cause cause_by_way(const struct stepper *stepper, const struct way *way,
				 uint32_t sampled)
{
	struct cause cause = { .node = unfuse(stepper, way->node, sampled), .weight = 1 };

	if (way->kind == WAY_CALL)
		cause.flags |= BLAME_LEAVES_CALL;
	if (way->kind == WAY_RETURN)
		cause.returns_to = sampled;
	if (way->guessed || follows_unmasking(stepper->graph, way->node))
		cause.flags |= BLAME_DOUBTFUL;
	return cause;
}

static void weigh_causes(struct stepper *stepper, uint32_t sampled)
{
	const struct graph *graph = stepper->graph;
	float most_active[WAY_KINDS] = { 0 };

	array_resize(&stepper->activities, stepper->ways.count);
	for (uint32_t i = 0; i < stepper->ways.count; i++) {
		const struct way *way = &stepper->ways.items[i];
		struct cause *cause = &stepper->causes.items[i];

		cause->weight = busyness(stepper, cause->node, &stepper->activities.items[i]);
		most_active[way->kind] = MAX(most_active[way->kind], stepper->activities.items[i]);
		if (stepper->by_cost && way->kind != WAY_UNSEEN)
			cause->weight *= likely_cost(graph_instruction(graph, cause->node));
		if (way->witnessed)
			cause->weight *= WITNESS_FACTOR;
		if (way->kind == WAY_JUMP && !way->guessed && way->node >= sampled)
			cause->weight *= LOOP_TURNS;
	}
	/* Of many returns, callers or dispatching jumps, most may never run. */
	for (uint32_t i = 0; i < stepper->ways.count; i++)
		if (stepper->ways.items[i].kind >= WAY_INDIRECT)
			stepper->causes.items[i].weight *= stepper->activities.items[i] /
							   most_active[stepper->ways.items[i].kind];
}

/* The slow instruction that this one follows closely, with only trivial ones between; or 0. */
static uint32_t slow_one_before(const struct graph *graph, uint32_t node)
{
	for (unsigned i = 0; i < NEIGHBOURS && graph_is_straight(graph, node); i++) {
		if (graph_instruction(graph, node)->effort != EFFORT_TRIVIAL)
			break;
		if (graph_instruction(graph, --node)->effort >= EFFORT_DIVIDE)
			return node;
	}
	return 0;
}

/*
 * A division may retire before its remainder is ready, and leave the wait to whatever needs that.
 * A trivial instruction can take only a fraction of a slow one's time, so the rest is handed back.
 */
static void hand_back_excess(struct stepper *stepper, uint32_t sampled)
{
	uint32_t slow = slow_one_before(stepper->graph, sampled - 1);
	float own = heat_at(stepper, sampled), theirs = slow ? heat_at(stepper, slow + 1) : 0;

	if (own <= theirs / SLOW_RATIO || own > theirs * SLOW_RATIO)
		return;
	stepper->causes.items[0].weight = theirs / SLOW_RATIO;
	array_push(&stepper->causes, (struct cause){ slow, .weight = own - theirs / SLOW_RATIO });
}

/* With no word from the stack, a caller with no samples near the call may never have run. */
static void drop_unseen_callers(struct stepper *stepper)
{
	uint32_t kept = 0;

	for_each(way, &stepper->ways) {
		float activity = 1;

		if (way->guessed && (way->kind == WAY_CALL || way->kind == WAY_JUMP))
			busyness(stepper, way->node, &activity);
		if (activity >= 1)
			stepper->ways.items[kept++] = *way;
	}
	stepper->ways.count = kept;
}

/* A string instruction is interrupted part-way, and one that faulted is about to run again. */
static bool is_under_way(const struct point *point, const struct instruction *instruction)
{
	return point->flags & POINT_RESTARTED ||
	       (instruction->traits & TRAIT_REPEATS && !(point->flags & POINT_RCX_ZERO));
}

static bool stays_in_function(const struct graph *graph, uint32_t node, const way_list *ways)
{
	for_each(way, ways)
		if (way->kind == WAY_CALL || way->kind == WAY_RETURN ||
		    graph_node(graph, way->node)->routine != graph_node(graph, node)->routine)
			return false;
	return true;
}

static void correct(struct stepper *stepper, const struct suspect *suspect)
{
	struct graph *graph = stepper->graph;
	const struct point *point = &graph->recording->points.items[suspect->point];

	if (is_under_way(point, graph_instruction(graph, suspect->node)))
		return;
	ways_of_point(graph, point, suspect->node, &stepper->ways);
	if (graph->by_function && stays_in_function(graph, suspect->node, &stepper->ways))
		return;
	if (graph_node(graph, suspect->node)->flags & NODE_ENTRY &&
	    !(point->flags & POINT_FROM_STACK))
		drop_unseen_callers(stepper);
	for_each(way, &stepper->ways)
		array_push(&stepper->causes, cause_by_way(stepper, way, suspect->node));
	if (stepper->ways.count > 1)
		weigh_causes(stepper, suspect->node);
	else if (stepper->by_cost && graph_is_straight(graph, suspect->node) &&
		 stepper->ways.count && stepper->ways.items[0].kind == WAY_FALL)
		hand_back_excess(stepper, suspect->node);
	if (!stepper->ways.count)
		array_push(&stepper->causes, (struct cause){ suspect->node, BLAME_DOUBTFUL, 0, 1 });
	causes_commit(graph, suspect, &stepper->causes);
}

void skid_step_back(struct graph *graph, const suspect_list *suspects, bool by_cost)
{
	struct stepper stepper = { graph, by_cost };

	array_resize(&stepper.heat, graph->nodes.count);
	for_each(suspect, suspects)
		stepper.heat.items[suspect->node] += suspect->count;
	for_each(suspect, suspects)
		correct(&stepper, suspect);
	array_free(&stepper.heat);
	array_free(&stepper.ways);
	array_free(&stepper.causes);
	array_free(&stepper.activities);
}
