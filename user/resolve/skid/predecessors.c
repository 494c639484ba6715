#include "resolve/skid/predecessors.h"

enum { MOST_WAYS = 64, MOST_TAIL_CALLS = 3, FLAG_LOOK_BACK = 12 };
enum { MOST_VISITS = 64, MOST_STEPS = 1024 };

static void add(way_list *ways, uint32_t node, enum way_kind kind, bool guessed)
{
	array_push(ways, (struct way){ .node = node, .kind = kind, .guessed = guessed });
}

struct visit {
	uint32_t node;
	uint8_t depth; /* in tail calls */
	bool guessed;
};

/*
 * A walk over the exits of functions and of those that they jump to, the nearest first. Each is
 * visited once, since the parts of a split function may jump to each other hundreds of times.
 */
struct walk {
	struct graph *graph;
	unsigned count, current, exit, steps;
	bool cut_short;
	struct visit visits[MOST_VISITS];
};

static void walk_add(struct walk *walk, struct visit visit)
{
	for (unsigned i = 0; i < walk->count; i++)
		if (graph_same_function(walk->graph, walk->visits[i].node, visit.node))
			return;
	if (walk->count < MOST_VISITS)
		walk->visits[walk->count++] = visit;
	else
		walk->cut_short = true;
}

static bool walk_may_step(struct walk *walk)
{
	walk->cut_short |= walk->steps >= MOST_STEPS;
	return walk->steps++ < MOST_STEPS;
}

/* Gives the next exit, and returns the visit that it belongs to; NULL at the end. */
static const struct visit *walk_next(struct walk *walk, struct exit *exit)
{
	for (; walk->current < walk->count; walk->current++, walk->exit = 0) {
		const struct visit *visit = &walk->visits[walk->current];
		struct graph_function function = graph_function_of(walk->graph, visit->node);

		if (walk->exit < function.end_exit - function.first_exit) {
			*exit = walk->graph->exits.items[function.first_exit + walk->exit++];
			return walk_may_step(walk) ? visit : NULL;
		}
	}
	return NULL;
}

/* Adds wherever a call or a jump is known to go. */
static void walk_beyond(struct walk *walk, uint32_t branch, unsigned depth, bool guessed)
{
	struct multimap *departures = &walk->graph->departures;
	struct visit visit = { .node = graph_target(walk->graph, branch),
			       .depth = depth,
			       .guessed = guessed };

	if (visit.node) {
		walk_add(walk, visit);
		return;
	}
	visit.guessed = true;
	for_each_link(link, departures, branch) {
		if (!walk_may_step(walk))
			return;
		visit.node = multimap_number(departures, link);
		walk_add(walk, visit);
	}
}

static void mark_guessed(way_list *ways)
{
	for_each(way, ways)
		way->guessed = true;
}

/* Adds the returns by which a call can end, through tail calls too. */
static void add_returns(struct graph *graph, uint32_t call, way_list *ways)
{
	struct walk walk = { .graph = graph };
	const struct visit *visit;
	struct exit exit;

	walk_beyond(&walk, call, 0, false);
	while (ways->count < MOST_WAYS && (visit = walk_next(&walk, &exit))) {
		if (exit.flow == FLOW_RETURN)
			add(ways, exit.node, WAY_RETURN, visit->guessed);
		else if (visit->depth < MOST_TAIL_CALLS && exit.flow == FLOW_JUMP)
			walk_beyond(&walk, exit.node, visit->depth + 1, visit->guessed);
	}
	if (walk.cut_short)
		mark_guessed(ways);
}

static void add_return_ways(struct graph *graph, uint32_t node, way_list *ways)
{
	uint32_t call = graph_call_above(graph, node);

	if (!call)
		return;
	add_returns(graph, call, ways);
	if (!ways->count)
		add(ways, call, WAY_UNSEEN, true);
}

/* False if there are too many to weigh. */
static bool add_indirect_ways(struct graph *graph, uint32_t node, way_list *ways)
{
	struct graph_function function = graph_function_of(graph, node);
	uint32_t table;

	if (!graph_is_landing(graph, node, &table))
		return true;
	if (function.end_exit - function.first_exit > MOST_BRANCHES)
		return false;
	for (uint32_t i = function.first_exit; i < function.end_exit; i++) {
		struct exit exit = graph->exits.items[i];

		if (exit.is_indirect_jump && (!table || !exit.table || exit.table == table))
			add(ways, exit.node, WAY_INDIRECT, false);
	}
	return true;
}

/* With `local`, only what is in the same function and is no call. False if there are too many. */
static bool add_edges(struct graph *graph, uint32_t node, bool local, uint32_t most, way_list *ways)
{
	const node_list *sources = graph_sources(graph, node, most);

	for_each(from, sources) {
		bool calls = graph_flags(graph, *from) & NODE_CALLS;
		bool enters = calls || (graph_flags(graph, node) & NODE_ENTRY &&
					!graph_same_function(graph, *from, node));

		if (!local || !enters)
			add(ways, *from, calls ? WAY_CALL : WAY_JUMP, enters);
	}
	return sources->count < most;
}

void ways_into(struct graph *graph, uint32_t node, uint32_t most_branches, way_list *ways)
{
	ways->count = 0;
	add_return_ways(graph, node, ways);
	if (graph_flags(graph, node) & NODE_FALLEN_TO)
		add(ways, graph_above(graph, node), WAY_FALL, false);
	if (graph_is_straight(graph, node))
		return;
	/* To keep only some of them would favour those. */
	if (!add_edges(graph, node, false, most_branches, ways) ||
	    !add_indirect_ways(graph, node, ways))
		ways->count = 0;
}

/* Adds the jumps that can lead from the function at `start` to the one at `entry`. */
static void add_tail_calls(struct graph *graph, uint32_t start, uint32_t entry, way_list *ways)
{
	struct walk walk = { .graph = graph };
	const struct visit *visit;
	struct exit exit;

	walk_add(&walk, (struct visit){ .node = start });
	while (ways->count < MOST_WAYS && (visit = walk_next(&walk, &exit))) {
		uint32_t target = graph_target(graph, exit.node);

		if (target == entry)
			add(ways, exit.node, WAY_JUMP, false);
		else if (exit.is_indirect_jump && !exit.table)
			add(ways, exit.node, WAY_INDIRECT, false);
		else if (graph_flags(graph, target) & NODE_ENTRY && visit->depth < MOST_TAIL_CALLS)
			walk_add(&walk,
				 (struct visit){ .node = target, .depth = visit->depth + 1 });
	}
	if (walk.cut_short)
		mark_guessed(ways);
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
	struct instruction instruction = graph_instruction(graph, call);

	if (callee == entry ||
	    (!(instruction.traits & TRAIT_DIRECT) && !register_denies(point, &instruction))) {
		add(ways, call, WAY_CALL, false);
		return;
	}
	if (callee) {
		add_tail_calls(graph, callee, entry, ways);
		prefer_direct(ways);
	} else {
		add_edges(graph, entry, false, MOST_BRANCHES, ways);
		prefer_direct(ways);
		if (ways->count && ways->items[0].kind != WAY_JUMP)
			ways->count = 0;
	}
	if (!ways->count)
		add(ways, call, WAY_CALL, true);
}

static uint32_t entry_of(const struct graph *graph, uint32_t node)
{
	struct graph_function function = graph_function_of(graph, node);

	for (uint32_t i = function.first_body; i < function.end_body; i++)
		if (graph->bodies.items[i].bytes && graph->bodies.items[i].is_entry)
			return graph->bodies.items[i].first_node;
	return 0;
}

/* The jump by which a function leaves at once, as a stub does; or 0. */
static uint32_t jump_of_stub(const struct graph *graph, uint32_t stub)
{
	struct graph_function function = graph_function_of(graph, stub);
	uint32_t exits = function.end_exit - function.first_exit;
	uint32_t exit = exits ? graph->exits.items[function.first_exit].node : 0;

	return exits <= 2 && (exit == stub || exit == graph_neighbour(graph, stub, 1)) ? exit : 0;
}

void ways_learn(struct graph *graph, const struct point *point, uint32_t node)
{
	unsigned flags = graph_flags(graph, node);
	uint32_t from = 0, entry = node;

	if (point->flags & POINT_FROM_BRANCH && flags & NODE_ENTRY) {
		from = graph_node_at(graph, point->from);
	} else if (point->flags & POINT_FROM_STACK && flags & NODE_BARE_STACK) {
		from = graph_call_before(graph, point->from);
		entry = entry_of(graph, node);

		uint32_t callee = from ? graph_target(graph, from) : 0;

		if (callee && callee != entry)
			from = jump_of_stub(graph, callee) ?: from;
	}
	if (!from || !entry)
		return;

	struct instruction branch = graph_instruction(graph, from);

	if (instruction_is_indirect(&branch, FLOW_CALL) ||
	    instruction_is_indirect(&branch, FLOW_JUMP))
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
static uint32_t only_way(struct graph *graph, uint32_t node, bool *jumped)
{
	*jumped = !graph_is_straight(graph, node);
	if (!*jumped)
		return graph_above(graph, node);
	if (graph_flags(graph, node) & (NODE_FALLEN_TO | NODE_IN_TABLE | NODE_ENTRY) ||
	    graph_call_above(graph, node))
		return 0;

	const node_list *sources = graph_sources(graph, node, 2);

	return sources->count == 1 ? sources->items[0] : 0;
}

/*
 * The sampled flags are those that every conditional jump saw since they were last set, so they
 * can rule out a way by a branch that lies several instructions before it.
 */
static bool flags_deny(struct graph *graph, const struct point *point, const struct way *way)
{
	bool jumped = way->kind != WAY_FALL;
	uint32_t node = way->node;

	if (!(point->flags & POINT_HAS_REGISTERS) || way->kind == WAY_UNSEEN)
		return false;
	for (unsigned step = 0; node && step < FLAG_LOOK_BACK; step++) {
		struct instruction instruction = graph_instruction(graph, node);

		if (instruction.traits & TRAIT_SETS_FLAGS)
			break;
		if (instruction.flow == FLOW_CONDITIONAL && instruction.detail != NO_DETAIL &&
		    condition_holds(instruction.detail, point->flags) != jumped)
			return true;
		node = only_way(graph, node, &jumped);
	}
	return false;
}

/* If the evidence denies every way, the true one is hidden, and all stay as guesses. */
static void drop_denied(struct graph *graph, const struct point *point, way_list *ways)
{
	uint32_t kept = 0;

	for_each(way, ways) {
		struct instruction instruction = graph_instruction(graph, way->node);
		bool arrives = way->kind != WAY_UNSEEN && !way->guessed;

		if ((point->flags & POINT_FELL_THROUGH && way->kind != WAY_FALL) ||
		    (arrives && register_denies(point, &instruction)) ||
		    (ways->count > 1 && flags_deny(graph, point, way)))
			continue;
		way->witnessed = way->kind == WAY_INDIRECT && instruction.detail != NO_DETAIL &&
				 point->flags & POINT_HAS_REGISTERS;
		ways->items[kept++] = *way;
	}
	if (kept)
		ways->count = kept;
	else
		mark_guessed(ways);
}

static enum way_kind kind_of_branch(enum flow flow)
{
	return flow == FLOW_CALL ? WAY_CALL : flow == FLOW_RETURN ? WAY_RETURN : WAY_JUMP;
}

void ways_of_point(struct graph *graph, const struct point *point, uint32_t node, way_list *ways)
{
	uint32_t from;

	ways->count = 0;
	if (point->flags & POINT_FROM_BRANCH && (from = graph_node_at(graph, point->from))) {
		add(ways, from, kind_of_branch(graph_instruction(graph, from).flow), false);
		return;
	}
	if (point->flags & POINT_FROM_STACK && graph_flags(graph, node) & NODE_ENTRY &&
	    (from = graph_call_before(graph, point->from))) {
		add_ways_from_call(graph, point, from, node, ways);
		add_edges(graph, node, true, MOST_BRANCHES, ways);
	} else {
		ways_into(graph, node, MOST_BRANCHES, ways);
	}
	if (point->flags & (POINT_HAS_REGISTERS | POINT_FELL_THROUGH))
		drop_denied(graph, point, ways);
}
