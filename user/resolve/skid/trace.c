/*
 * Draws causes from the fitted chain, backwards. A sample that is at state j, n steps before where
 * it landed, has by the terms of P[n][j] in chain.h these chances, for each arc a = i->j:
 *
 *	it began at i:         chances[n+1] * sources[a] / P[n][j]    (and the plain cycle if n is
 *0) it began before i:     odds[a] * P[n+1][i] / P[n][j]
 *
 * What remains came from unknown code. The draw is systematic sampling (Madow, Ann. Math. Stat. 20,
 * 1949): the samples lie at even steps along a line, each step back divides the line by those
 * chances, and only pieces that hold a sample are followed.
 */
#include "resolve/skid/chain.h"

enum { MOST_TRACED = 256 };

struct tracer {
	const struct chain *chain;
	const struct skidded_point *skidded;
	const way_list *last_ways;
	cause_list *causes;
};

struct trail {
	uint32_t state;
	unsigned steps;
	double from, to; /* its piece of the line, on which samples are the whole numbers */
	uint32_t returns_to; /* after the outermost call that it has gone back into */
	uint8_t entered, left; /* calls */
};

static int samples_on(double from, double to)
{
	return (int)to - (int)from;
}

static void conclude(const struct tracer *tracer, struct cause cause)
{
	for_each(known, tracer->causes) {
		if (known->node == cause.node && known->flags == cause.flags &&
		    known->returns_to == cause.returns_to) {
			known->weight += cause.weight;
			return;
		}
	}
	array_push(tracer->causes, cause);
}

static void conclude_here(const struct tracer *tracer, const struct trail *trail, int samples)
{
	/* A blame can leave one call and enter one; beyond that its stack is approximate. */
	uint32_t flags = (trail->left ? BLAME_LEAVES_CALL : 0) |
			 (trail->left > 1 || trail->entered > 1 ? BLAME_DOUBTFUL : 0);

	conclude(tracer, (struct cause){ .node = tracer->chain->states.items[trail->state].node,
					 .flags = flags,
					 .returns_to = trail->entered ? trail->returns_to : 0,
					 .weight = samples });
}

/* Whether what is known of this sample agrees with an arc. */
static bool agrees(const struct tracer *tracer, const struct trail *trail, const struct arc *arc)
{
	uint32_t node = tracer->chain->states.items[arc->from].node;

	if (arc->kind == WAY_CALL && trail->entered == 1)
		return node == graph_call_above(tracer->chain->graph, trail->returns_to);
	if (trail->steps || !tracer->last_ways || arc->from == arc->to)
		return true;
	for_each(way, tracer->last_ways)
		if (way->node == node)
			return true;
	return false;
}

/* The samples that began with the instruction at the arc's start. */
static inline double began_on(const struct chain *chain, const struct trail *trail, uint32_t arc)
{
	return chain->skid->chances[trail->steps + 1] * chain->sources[arc] +
	       (trail->steps ? 0 : chain->odds[arc] * chain->bases[chain->arcs.items[arc].from]);
}

/* Those that began before it. */
static double came_along(const struct chain *chain, const struct trail *trail, uint32_t arc)
{
	return chain->odds[arc] *
	       chain_passing(chain, trail->steps + 1)[chain->arcs.items[arc].from];
}

static inline void take_arc(const struct chain *chain, struct trail *trail, const struct arc *arc)
{
	if (arc->kind == WAY_RETURN && !trail->entered++)
		trail->returns_to = chain->states.items[trail->state].node;
	else if (arc->kind == WAY_CALL && trail->entered)
		trail->entered--;
	else if (arc->kind == WAY_CALL)
		trail->left++;
	trail->state = arc->from;
	trail->steps++;
}

/* Goes back along a single way, for as long as no skid is short enough to have begun there. */
static void skip_back(const struct chain *chain, struct trail *trail)
{
	while (trail->steps && trail->steps + 1 < chain->skid->longest &&
	       !chain->skid->chances[trail->steps + 1]) {
		const struct state *state = &chain->states.items[trail->state];

		if (state->open || state[1].first_arc - state->first_arc != 1)
			return;
		take_arc(chain, trail, &chain->arcs.items[state->first_arc]);
	}
}

/* Whether anything known of this sample could disagree with an arc. */
static bool is_constrained(const struct tracer *tracer, const struct trail *trail)
{
	const struct state *state = &tracer->chain->states.items[trail->state];

	return state[1].first_arc - state->first_arc > 1 &&
	       (trail->entered == 1 || (!trail->steps && tracer->last_ways));
}

static double weight_agreed(const struct tracer *tracer, const struct trail *trail)
{
	const struct chain *chain = tracer->chain;
	const struct state *state = &chain->states.items[trail->state];
	double agreed = 0;

	for (uint32_t arc = state->first_arc; arc < state[1].first_arc; arc++)
		if (agrees(tracer, trail, &chain->arcs.items[arc]))
			agreed += began_on(chain, trail, arc) + came_along(chain, trail, arc);
	return agreed;
}

static void follow(const struct tracer *tracer, struct trail *trail)
{
	const struct chain *chain = tracer->chain;

	skip_back(chain, trail);

	const struct state *state = &chain->states.items[trail->state];
	double passing = chain_passing(chain, trail->steps)[trail->state], at = trail->from;
	double agreed = is_constrained(tracer, trail) ? weight_agreed(tracer, trail) : 0;
	/* A shade more than the whole, so that rounding leaves no sample behind. */
	double scale = passing > 0 ? (trail->to - trail->from) * 1.00001 / passing : 0;

	if (agreed > 0)
		scale *= MAX(passing - chain->beyond[trail->steps] * chain->inflows[trail->state],
			     0) /
			 agreed;
	for (uint32_t arc = state->first_arc; arc < state[1].first_arc && samples_on(at, trail->to);
	     arc++) {
		if (agreed > 0 && !agrees(tracer, trail, &chain->arcs.items[arc]))
			continue;

		double middle = MIN(at + began_on(chain, trail, arc) * scale, trail->to);
		double end = MIN(middle + came_along(chain, trail, arc) * scale, trail->to);

		if (samples_on(at, end)) {
			struct trail next = *trail;

			take_arc(chain, &next, &chain->arcs.items[arc]);
			next.from = middle;
			next.to = end;
			if (samples_on(at, middle))
				conclude_here(tracer, &next, samples_on(at, middle));
			if (samples_on(middle, end))
				follow(tracer, &next);
		}
		at = end;
	}
	/* Where the cause is out of sight, the samples stay where they fell. */
	if (samples_on(at, trail->to))
		conclude(tracer, (struct cause){ .node = tracer->skidded->node,
						 .flags = BLAME_DOUBTFUL,
						 .weight = samples_on(at, trail->to) });
}

void chain_trace(const struct chain *chain, const struct skidded_point *skidded, uint32_t state,
		 const way_list *last_ways, cause_list *causes)
{
	const struct tracer tracer = {
		.chain = chain, .skidded = skidded, .last_ways = last_ways, .causes = causes
	};
	double start = skidded_offset(skidded);
	/* Being evenly spaced, a few stand well for many. */
	unsigned traced = MIN(MIN(skidded->count, 4 + skidded->count / 4), MOST_TRACED);

	follow(&tracer, &(struct trail){ .state = state, .from = start, .to = start + traced });
}
