#include "resolve/skid_ways.h"

enum { MOST_TAIL_CALLS = 3, FLAG_LOOK_BACK = 12 };

static void add(way_list *ways, uint32_t node, enum way_kind kind, bool guessed)
{
	for (uint32_t i = 0; kind == WAY_RETURN && i < ways->count; i++)
		if (ways->items[i].node == node)
			return;
	array_push(ways, (struct way){ node, kind, guessed });
}

/* Adds the returns by which the function at `entry` can end, through its tail calls too. */
static void add_returns(struct graph *graph, uint32_t entry, unsigned depth, bool guessed,
			way_list *ways);

static void add_returns_beyond(struct graph *graph, uint32_t branch, unsigned depth, bool guessed,
			       way_list *ways)
{
	guessed |= !graph_target(graph, branch);
	for (uint32_t edge = graph_node(graph, branch)->first_out; edge;
	     edge = graph->edges.items[edge].next_out)
		if (graph->edges.items[edge].to)
			add_returns(graph, graph->edges.items[edge].to, depth, guessed, ways);
}

static void add_returns(struct graph *graph, uint32_t entry, unsigned depth, bool guessed,
			way_list *ways)
{
	struct routine routine = graph_routine(graph, entry);

	for (uint32_t i = routine.first_exit; i < routine.end_exit && ways->count < 64; i++) {
		uint32_t exit = graph->exits.items[i];

		if (graph_instruction(graph, exit)->flow == FLOW_RETURN)
			add(ways, exit, WAY_RETURN, guessed);
		else if (depth < MOST_TAIL_CALLS &&
			 graph_instruction(graph, exit)->flow == FLOW_JUMP)
			add_returns_beyond(graph, exit, depth + 1, guessed, ways);
	}
}

static void add_return_ways(struct graph *graph, uint32_t node, way_list *ways)
{
	if (graph_node(graph, node)->flags & NODE_FIRST ||
	    graph_instruction(graph, node - 1)->flow != FLOW_CALL)
		return;
	add_returns_beyond(graph, node - 1, 0, false, ways);
	if (!ways->count)
		add(ways, node - 1, WAY_UNSEEN, true);
}

static void add_indirect_ways(const struct graph *graph, uint32_t node, way_list *ways)
{
	struct routine routine = graph_routine(graph, node);
	uint16_t table = graph_node(graph, node)->table;

	for (uint32_t i = routine.first_exit; i < routine.end_exit; i++) {
		const struct node *jump = graph_node(graph, graph->exits.items[i]);

		if (instruction_is_indirect(&jump->instruction, FLOW_JUMP) &&
		    (!table || !jump->table || jump->table == table || jump->flags & NODE_LANDING))
			add(ways, graph->exits.items[i], WAY_INDIRECT, false);
	}
}

/* With `local`, only what is in the same function and is no call. */
static void add_edges(const struct graph *graph, uint32_t node, bool local, way_list *ways)
{
	const struct node *to = graph_node(graph, node);

	for (uint32_t edge = to->first_in; edge; edge = graph->edges.items[edge].next_in) {
		uint32_t from = graph->edges.items[edge].from;
		bool calls = graph_instruction(graph, from)->flow == FLOW_CALL;
		bool enters = calls || (to->flags & NODE_ENTRY &&
					graph_node(graph, from)->routine != to->routine);

		if (!local || !enters)
			add(ways, from, calls ? WAY_CALL : WAY_JUMP, enters);
	}
}

void ways_into(struct graph *graph, uint32_t node, way_list *ways)
{
	ways->count = 0;
	add_return_ways(graph, node, ways);
	if (graph_above(graph, node))
		add(ways, node - 1, WAY_FALL, false);
	add_edges(graph, node, false, ways);
	if (graph_node(graph, node)->flags & NODE_LANDING)
		add_indirect_ways(graph, node, ways);
}

/* Adds the jumps that can lead from the function at `start` to the one at `entry`. */
static void add_tail_calls(struct graph *graph, uint32_t start, uint32_t entry, unsigned depth,
			   way_list *ways)
{
	struct routine routine = graph_routine(graph, start);

	for (uint32_t i = routine.first_exit; i < routine.end_exit && ways->count < 64; i++) {
		uint32_t exit = graph->exits.items[i], target = graph_target(graph, exit);

		if (target == entry)
			add(ways, exit, WAY_JUMP, false);
		else if (instruction_is_indirect(graph_instruction(graph, exit), FLOW_JUMP) &&
			 !graph_node(graph, exit)->table)
			add(ways, exit, WAY_INDIRECT, false);
		else if (target && graph_node(graph, target)->flags & NODE_ENTRY &&
			 depth < MOST_TAIL_CALLS)
			add_tail_calls(graph, target, entry, depth + 1, ways);
	}
}

/* A direct jump to the very function outweighs indirect ones that merely might lead there. */
static void prefer_direct(way_list *ways)
{
	uint32_t kept = 0;

	for_each(way, ways)
		if (way->kind == WAY_JUMP)
			ways->items[kept++] = *way;
	if (kept)
		ways->count = kept;
}

static bool register_denies(const struct point *point, const struct instruction *branch)
{
	return point->flags & POINT_HAS_REGISTERS && branch->flow != FLOW_CONDITIONAL &&
	       branch->detail != NO_DETAIL && !(point->registers_at_ip & 1 << branch->detail);
}

/* The ways from a call, which the stack showed, to a function's first instruction. */
static void add_ways_from_call(struct graph *graph, const struct point *point, uint32_t call,
			       uint32_t entry, way_list *ways)
{
	uint32_t callee = graph_target(graph, call);
	const struct instruction *instruction = graph_instruction(graph, call);

	if (callee == entry ||
	    (!(instruction->traits & TRAIT_DIRECT) && !register_denies(point, instruction))) {
		add(ways, call, WAY_CALL, false);
		return;
	}
	if (callee) {
		add_tail_calls(graph, callee, entry, 0, ways);
		prefer_direct(ways);
	} else {
		add_edges(graph, entry, false, ways);
		prefer_direct(ways);
		if (ways->count && ways->items[0].kind != WAY_JUMP)
			ways->count = 0;
	}
	if (!ways->count)
		add(ways, call, WAY_CALL, true);
}

static uint32_t entry_of(const struct graph *graph, uint32_t node)
{
	struct routine routine = graph_routine(graph, node);

	for (node = routine.first_node; node < routine.end_node; node++)
		if (graph_node(graph, node)->flags & NODE_ENTRY)
			return node;
	return 0;
}

void ways_learn(struct graph *graph, const struct point *point, uint32_t node)
{
	uint16_t flags = graph_node(graph, node)->flags;
	uint32_t from = 0, entry = node;

	if (point->flags & POINT_FROM_BRANCH && flags & NODE_ENTRY) {
		from = graph_node_at(graph, point->from);
	} else if (point->flags & POINT_FROM_STACK && flags & NODE_BARE_STACK) {
		from = graph_call_before(graph, point->from);
		entry = entry_of(graph, node);

		/* A call to a stub that does nothing but jump on. */
		uint32_t stub = from ? graph_target(graph, from) : 0;
		struct routine routine = graph_routine(graph, stub);

		if (stub && stub != entry && routine.end_exit - routine.first_exit <= 2 &&
		    routine.end_exit > routine.first_exit &&
		    graph->exits.items[routine.first_exit] - stub <= 1)
			from = graph->exits.items[routine.first_exit];
	}
	if (from && entry &&
	    (instruction_is_indirect(graph_instruction(graph, from), FLOW_CALL) ||
	     instruction_is_indirect(graph_instruction(graph, from), FLOW_JUMP)))
		graph_link(graph, from, entry);
}

static bool condition_holds(unsigned code, unsigned flags)
{
	bool carry = flags & POINT_CARRY, zero = flags & POINT_ZERO, sign = flags & POINT_SIGN;
	bool overflow = flags & POINT_OVERFLOW, less = sign != overflow;
	const bool conditions[] = { overflow,	   carry,	zero,
				    carry || zero, sign,	flags & POINT_PARITY,
				    less,	   less || zero };

	return conditions[code >> 1] != (code & 1);
}

/* The one instruction that can come before `node` within its function, or 0. */
static uint32_t only_way(const struct graph *graph, uint32_t number, bool *jumped)
{
	const struct node *node = graph_node(graph, number);
	const struct edge *edge = &graph->edges.items[node->first_in];

	*jumped = !graph_is_straight(graph, number);
	if (!*jumped)
		return number - 1;
	if (graph_above(graph, number) || node->flags & (NODE_LANDING | NODE_ENTRY) ||
	    edge->next_in ||
	    (!(node->flags & NODE_FIRST) && node[-1].instruction.flow == FLOW_CALL))
		return 0;
	return edge->from;
}

/*
 * The sampled flags are those that every conditional jump saw since they were last set, so they
 * can rule out a way by a branch that lies several instructions before it.
 */
static bool flags_deny(const struct graph *graph, const struct point *point, const struct way *way)
{
	bool jumped = way->kind != WAY_FALL;
	uint32_t node = way->node;

	if (!(point->flags & POINT_HAS_REGISTERS) || way->kind == WAY_UNSEEN)
		return false;
	for (unsigned step = 0; node && step < FLAG_LOOK_BACK; step++) {
		const struct instruction *instruction = graph_instruction(graph, node);

		if (instruction->traits & TRAIT_SETS_FLAGS)
			break;
		if (instruction->flow == FLOW_CONDITIONAL && instruction->detail != NO_DETAIL &&
		    condition_holds(instruction->detail, point->flags) != jumped)
			return true;
		node = only_way(graph, node, &jumped);
	}
	return false;
}

/* If the evidence denies every way, the true one is hidden, and all stay as guesses. */
static void drop_denied(const struct graph *graph, const struct point *point, way_list *ways)
{
	uint32_t kept = 0;

	for_each(way, ways) {
		const struct instruction *instruction = graph_instruction(graph, way->node);
		bool arrives = way->kind != WAY_UNSEEN && !way->guessed;

		if ((point->flags & POINT_FELL_THROUGH && way->kind != WAY_FALL) ||
		    (arrives && register_denies(point, instruction)) ||
		    (ways->count > 1 && flags_deny(graph, point, way)))
			continue;
		way->witnessed = way->kind == WAY_INDIRECT && instruction->detail != NO_DETAIL &&
				 point->flags & POINT_HAS_REGISTERS;
		ways->items[kept++] = *way;
	}
	if (kept)
		ways->count = kept;
	else
		for_each(way, ways)
			way->guessed = true;
}

static enum way_kind kind_of_branch(const struct instruction *branch)
{
	return branch->flow == FLOW_CALL     ? WAY_CALL
	       : branch->flow == FLOW_RETURN ? WAY_RETURN
					     : WAY_JUMP;
}

void ways_of_point(struct graph *graph, const struct point *point, uint32_t node, way_list *ways)
{
	uint32_t from;

	ways->count = 0;
	if (point->flags & POINT_FROM_BRANCH && (from = graph_node_at(graph, point->from))) {
		add(ways, from, kind_of_branch(graph_instruction(graph, from)), false);
		return;
	}
	if (point->flags & POINT_FROM_STACK && graph_node(graph, node)->flags & NODE_ENTRY &&
	    (from = graph_call_before(graph, point->from))) {
		add_ways_from_call(graph, point, from, node, ways);
		add_edges(graph, node, true, ways);
	} else {
		ways_into(graph, node, ways);
	}
	drop_denied(graph, point, ways);
}
