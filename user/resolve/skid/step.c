/*
 * A timer's interrupt is taken when the instruction that the processor was waiting for is done,
 * so the cause is whichever instruction ran last. docs/skid.md explains the rules.
 */
#include "resolve/skid/heat.h"

enum { NEIGHBOURS = 8, LOOP_FACTOR = 4, WITNESS_FACTOR = 200, FUSED_RATIO = 16, SLOW_RATIO = 8 };
enum { RECOVERY_RATIO = 4, RECOVERY_REACH = 3 };

#define FLAG_HINTS                                                                    \
	(POINT_HAS_REGISTERS | POINT_CARRY | POINT_PARITY | POINT_ZERO | POINT_SIGN | \
	 POINT_OVERFLOW)

struct stepper {
	struct graph *graph;
	bool by_cost;
	struct heat heat;
	way_list ways;
	cause_list causes;
	ARRAY(float) activities;
};

/* An instruction and those that lead straight to it, nearest first, with their samples. */
struct approach {
	uint32_t nodes[NEIGHBOURS + 1];
	float heat[NEIGHBOURS + 1];
	unsigned count;
	float activity; /* all of that heat, and a little more */
};

static void survey(struct stepper *stepper, uint32_t node, struct approach *approach)
{
	approach->activity = 0.1F;
	for (approach->count = 0; node && approach->count <= NEIGHBOURS; approach->count++) {
		approach->nodes[approach->count] = node;
		approach->activity += approach->heat[approach->count] =
			heat_at(&stepper->heat, node);
		node = graph_straight_above(stepper->graph, node);
	}
}

/*
 * How often an instruction runs, judged by the samples of the quick instructions just before it.
 * A slow one says little about that, since its samples may come from a few long waits; they count
 * only as activity.
 */
static float busyness(const struct stepper *stepper, const struct approach *approach)
{
	float quick_heat = 0, quick_cost = 1;

	for (unsigned i = 1; i < approach->count && approach->activity >= 1; i++) {
		struct instruction above = graph_instruction(stepper->graph, approach->nodes[i]);

		if (above.effort <= EFFORT_NEAR_MEMORY || !stepper->by_cost) {
			quick_heat += approach->heat[i - 1];
			quick_cost += stepper->by_cost ? likely_cost(&above) : 1;
		}
	}
	return 1 + quick_heat / quick_cost;
}

/*
 * Some processors retire a compare and its jump as one, and so never stop between the two. There
 * the wait for a compare's memory operand shows after the jump.
 */
static uint32_t unfuse(struct stepper *stepper, uint32_t jump, uint32_t sampled)
{
	const struct graph *graph = stepper->graph;
	const unsigned wanted = TRAIT_COMPARES | TRAIT_MEMORY;
	uint32_t above = graph_straight_above(graph, jump);

	if (stepper->by_cost && above && graph_instruction(graph, jump).flow == FLOW_CONDITIONAL &&
	    (graph_instruction(graph, above).traits & wanted) == wanted &&
	    heat_at(&stepper->heat, jump) * FUSED_RATIO < heat_at(&stepper->heat, sampled))
		return above;
	return jump;
}

/* Interrupts that were held back arrive up to two instructions after they are let in. */
static bool follows_unmasking(const struct graph *graph, uint32_t node)
{
	struct instruction own = graph_instruction(graph, node);
	uint32_t above = graph_above(graph, node);

	return own.traits & TRAIT_UNMASKS ||
	       (above && own.effort != EFFORT_SERIAL &&
		graph_instruction(graph, above).traits & TRAIT_UNMASKS);
}

static struct cause cause_by_way(struct stepper *stepper, const struct way *way, uint32_t sampled)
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
		struct instruction instruction = graph_instruction(graph, cause->node);
		struct approach approach;

		survey(stepper, cause->node, &approach);
		cause->weight = busyness(stepper, &approach);
		stepper->activities.items[i] = approach.activity;
		most_active[way->kind] = MAX(most_active[way->kind], approach.activity);
		if (stepper->by_cost && way->kind != WAY_UNSEEN)
			cause->weight *= likely_cost(&instruction);
		if (way->witnessed)
			cause->weight *= WITNESS_FACTOR;
		if (way->kind == WAY_JUMP && !way->guessed && way->node >= sampled)
			cause->weight *= LOOP_FACTOR;
	}
	/* Of many returns, callers or dispatching jumps, most may never run. */
	for (uint32_t i = 0; i < stepper->ways.count; i++)
		if (stepper->ways.items[i].kind >= WAY_INDIRECT)
			stepper->causes.items[i].weight *= stepper->activities.items[i] /
							   most_active[stepper->ways.items[i].kind];
}

/*
 * Adds the slow instructions that this one is or follows closely, with only trivial ones and plain
 * jumps between, each with its own samples as its weight. Returns the sum of those.
 */
static float add_slow_ones(struct stepper *stepper, uint32_t node, unsigned reach)
{
	struct graph *graph = stepper->graph;
	struct instruction instruction = graph_instruction(graph, node);
	bool is_first = reach == NEIGHBOURS;
	bool jumps = instruction.flow == FLOW_JUMP && instruction.traits & TRAIT_DIRECT;
	float samples = 0;

	if (instruction.effort >= EFFORT_DIVIDE && !is_first) {
		samples = heat_at(&stepper->heat, graph_neighbour(graph, node, 1));
		array_push(&stepper->causes, (struct cause){ node, .weight = samples });
	}
	if (!reach || (instruction.effort != EFFORT_TRIVIAL && (!jumps || is_first)))
		return samples;
	if (graph_flags(graph, node) & NODE_JUMPED_TO) {
		const node_list *sources = graph_sources(graph, node, 2);

		if (sources->count == 1)
			samples += add_slow_ones(stepper, sources->items[0], reach - 1);
	}
	if (graph_above(graph, node))
		samples += add_slow_ones(stepper, graph_above(graph, node), reach - 1);
	return samples;
}

/*
 * A division may retire before its remainder is ready, and leave the wait to whatever needs that.
 * A trivial instruction can take only a fraction of a slow one's time, so the rest is handed back.
 */
static void hand_back_excess(struct stepper *stepper, uint32_t sampled)
{
	cause_list *causes = &stepper->causes;
	float own = heat_at(&stepper->heat, sampled);
	float theirs = add_slow_ones(stepper, graph_above(stepper->graph, sampled), NEIGHBOURS);

	if (own <= theirs / SLOW_RATIO || own > theirs * SLOW_RATIO)
		causes->count = 1;
	else
		causes->items[0].weight = theirs * theirs / (own * SLOW_RATIO - theirs);
}

static bool is_quick(const struct instruction *instruction)
{
	return instruction->effort <= EFFORT_BRANCH && !(instruction->traits & TRAIT_MEMORY);
}

/* The samples of the quick instructions that follow this one: what a plain cycle gets here. */
static float plain_heat(struct stepper *stepper, uint32_t node)
{
	float most = 0;

	for (unsigned i = 0; i < RECOVERY_REACH; i++) {
		struct instruction instruction = graph_instruction(stepper->graph, node);

		node = graph_neighbour(stepper->graph, node, 1);
		if (!graph_is_straight(stepper->graph, node))
			break;
		if (is_quick(&instruction))
			most = MAX(most, heat_at(&stepper->heat, node));
	}
	return most;
}

/* Keeps the ways in that are guessed by the processor. None at a loop's head, which is often first
 * to retire. */
static void keep_guessed_branches(struct stepper *stepper, uint32_t node)
{
	uint32_t kept = 0;
	bool loops = false;

	for_each(way, &stepper->ways) {
		struct instruction branch = graph_instruction(stepper->graph, way->node);

		loops |= way->kind == WAY_JUMP && way->node > node &&
			 branch.flow == FLOW_CONDITIONAL &&
			 graph_flags(stepper->graph, node) & NODE_FALLEN_TO;
		if (branch.flow == FLOW_CONDITIONAL || way->kind == WAY_INDIRECT)
			stepper->ways.items[kept++] = *way;
	}
	stepper->ways.count = loops ? 0 : kept;
}

/* Whether so many samples, just after these branches, can be a wait for a slow one before them. */
static bool may_wait_for_result(struct stepper *stepper, float samples)
{
	uint32_t first = stepper->causes.count;
	float theirs = 0;

	for_each(way, &stepper->ways)
		if (graph_above(stepper->graph, way->node))
			theirs += add_slow_ones(stepper, graph_above(stepper->graph, way->node),
						NEIGHBOURS - 1);
	stepper->causes.count = first;
	return theirs > samples;
}

/*
 * Once a branch has retired, a quick instruction after it has nothing to wait for but to be
 * fetched. So what it has beyond its neighbours is the cost of the branch: mostly of a wrong guess.
 */
static void hand_back_recovery(struct stepper *stepper, const struct point *point, uint32_t sampled)
{
	struct graph *graph = stepper->graph;
	struct cause first = stepper->causes.items[0];
	uint32_t above = graph_straight_above(graph, first.node);
	float own = heat_at(&stepper->heat, sampled), weights = 0;

	if (own < RECOVERY_RATIO || first.flags || first.returns_to ||
	    graph_flags(graph, first.node) & NODE_ENTRY ||
	    (above && graph_instruction(graph, above).flow != FLOW_CONDITIONAL))
		return;

	struct instruction instruction = graph_instruction(graph, first.node);
	float plain = plain_heat(stepper, sampled);
	struct point before = { .flags = instruction.traits & TRAIT_SETS_FLAGS
						 ? 0
						 : point->flags & FLAG_HINTS,
				.registers_at_ip = UINT16_MAX };

	/* A jump has a cost of its own. */
	if (instruction.effort != EFFORT_TRIVIAL || own < RECOVERY_RATIO * (plain + 1))
		return;
	ways_of_point(graph, &before, first.node, &stepper->ways);
	keep_guessed_branches(stepper, first.node);
	if (!stepper->ways.count || may_wait_for_result(stepper, own))
		return;
	stepper->causes.count = 0;
	for_each(way, &stepper->ways) {
		way->witnessed = false;
		array_push(&stepper->causes, (struct cause){ .node = way->node, .weight = 1 });
	}
	weigh_causes(stepper, first.node);
	for_each(cause, &stepper->causes)
		weights += cause->weight;
	first.weight = weights * plain / (own - plain);
	array_push(&stepper->causes, first);
}

/* With no word from the stack, a caller with no samples near the call may never have run. */
static void drop_unseen_callers(struct stepper *stepper)
{
	uint32_t kept = 0;

	for_each(way, &stepper->ways) {
		struct approach approach = { .activity = 1 };

		if (way->guessed && (way->kind == WAY_CALL || way->kind == WAY_JUMP))
			survey(stepper, way->node, &approach);
		if (approach.activity >= 1)
			stepper->ways.items[kept++] = *way;
	}
	stepper->ways.count = kept;
}

/*
 * An instruction that faulted is about to run again. A string instruction is interrupted part-way,
 * unless it is short and follows something that can have been waited for.
 */
static bool is_under_way(const struct graph *graph, const struct point *point, uint32_t node)
{
	if (point->flags & POINT_RESTARTED)
		return true;
	if (!(graph_instruction(graph, node).traits & TRAIT_REPEATS) ||
	    point->flags & POINT_RCX_ZERO)
		return false;

	uint32_t above = graph_straight_above(graph, node);

	return !(point->flags & POINT_RCX_SMALL) || !above ||
	       graph_instruction(graph, above).effort < EFFORT_LOAD;
}

static void correct(struct stepper *stepper, const struct skidded_point *skidded)
{
	struct graph *graph = stepper->graph;
	const struct point *point = &graph->recording->points.items[skidded->point];

	if (is_under_way(graph, point, skidded->node))
		return;
	ways_of_point(graph, point, skidded->node, &stepper->ways);
	if (graph_flags(graph, skidded->node) & NODE_ENTRY && !(point->flags & POINT_FROM_STACK))
		drop_unseen_callers(stepper);
	for_each(way, &stepper->ways)
		array_push(&stepper->causes, cause_by_way(stepper, way, skidded->node));
	if (stepper->ways.count > 1)
		weigh_causes(stepper, skidded->node);
	else if (stepper->by_cost && graph_is_straight(graph, skidded->node) &&
		 stepper->ways.count && stepper->ways.items[0].kind == WAY_FALL)
		hand_back_excess(stepper, skidded->node);
	if (stepper->by_cost && stepper->causes.count == 1)
		hand_back_recovery(stepper, point, skidded->node);
	if (!stepper->causes.count)
		array_push(&stepper->causes, (struct cause){ skidded->node, BLAME_DOUBTFUL, 0, 1 });
	causes_commit(graph, skidded, &stepper->causes);
}

void skid_step_back(struct graph *graph, const skidded_list *skidded_points, bool by_cost)
{
	struct stepper stepper = { .graph = graph,
				   .by_cost = by_cost,
				   .heat = heat_of(graph, skidded_points) };

	for_each(skidded, skidded_points)
		correct(&stepper, skidded);
	heat_free(&stepper.heat);
	array_free(&stepper.ways);
	array_free(&stepper.causes);
	array_free(&stepper.activities);
}
