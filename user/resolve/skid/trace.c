/*
 * Draws causes from the fitted chain, backwards. A sample that landed n instructions after a
 * block's first began at one of its origins, on an arc into it, or before such an arc, with chances
 * in proportion to the terms in chain.h. The draw is systematic sampling (Madow, Ann. Math. Stat.
 * 20, 1949): the samples lie at even steps along a line, each block divides the line by those
 * chances, and only pieces that hold a sample are followed.
 */
#include <math.h>

#include "resolve/skid/chain.h"

enum { MOST_TRACED = 256 };

struct tracer {
	const struct chain *chain;
	const struct skidded_point *skidded;
	const way_list *last_ways;
	cause_list *causes;
};

struct trail {
	uint32_t block;
	unsigned ahead; /* from the block's first instruction to where the samples landed */
	double from, to; /* its piece of the line, on which samples are the whole numbers */
	uint32_t returns_to; /* after the outermost call that it has gone back into */
	uint8_t entered, left; /* calls */
};

/* Cuts the next piece off the trail's line, and returns the number of samples on it. */
static inline int cut(struct trail *trail, double length)
{
	int before = (int)trail->from;

	trail->from = MIN(trail->from + length, trail->to);
	return (int)trail->from - before;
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

static inline void conclude_at(const struct tracer *tracer, const struct trail *trail,
			       uint32_t node, int samples)
{
	/* A blame can leave one call and enter one; beyond that its stack is approximate. */
	uint32_t flags = (trail->left ? BLAME_LEAVES_CALL : 0) |
			 (trail->left > 1 || trail->entered > 1 ? BLAME_DOUBTFUL : 0);

	if (samples)
		conclude(tracer,
			 (struct cause){ .node = node,
					 .flags = flags,
					 .returns_to = trail->entered ? trail->returns_to : 0,
					 .weight = samples });
}

/* Whether what is known of this sample agrees with an arc. */
static inline bool agrees(const struct tracer *tracer, const struct trail *trail,
			  const struct arc *arc)
{
	const struct block *from = &tracer->chain->blocks.items[arc->from];

	if (arc->kind == WAY_CALL && trail->entered == 1)
		return from->last == graph_call_above(tracer->chain->graph, trail->returns_to);
	if (trail->ahead || !tracer->last_ways)
		return true;
	for_each(way, tracer->last_ways)
		if (way->node == from->last)
			return true;
	return false;
}

static inline float began_at(const struct chain *chain, const struct trail *trail,
			     const struct origin *origin)
{
	return origin->index < trail->ahead
		       ? origin->rate.value * chain->chances[trail->ahead - origin->index]
		       : 0;
}

static inline float began_on(const struct chain *chain, const struct trail *trail,
			     const struct arc *arc)
{
	return arc->misses.value * chain->chances[trail->ahead + 1];
}

static inline float came_along(const struct chain *chain, const struct trail *trail,
			       const struct arc *arc)
{
	return arc->odds.value * chain_row(chain, chain->leaving, arc->from)[trail->ahead];
}

static struct trail take_arc(const struct chain *chain, struct trail trail, const struct arc *arc)
{
	if (arc->kind == WAY_RETURN && !trail.entered++)
		trail.returns_to = chain->blocks.items[trail.block].first;
	else if (arc->kind == WAY_CALL && trail.entered)
		trail.entered--;
	else if (arc->kind == WAY_CALL)
		trail.left++;
	trail.block = arc->from;
	trail.ahead += chain->blocks.items[arc->from].length;
	return trail;
}

/* `plain` is the weight of the samples that need no explaining. */
static void follow(const struct tracer *tracer, struct trail trail, float plain)
{
	const struct chain *chain = tracer->chain;
	const struct block *block = &chain->blocks.items[trail.block];
	struct span arcs = trail.ahead < chain->width ? block->arcs_in : (struct span){ 0 };
	float all = 0, agreed = 0, own = plain;

	if (block->open && trail.ahead < chain->width)
		own += block->inflow.value * chain->beyond[trail.ahead];
	for_span(origin, &chain->origins, block->origins) own += began_at(chain, &trail, origin);
	for_span(arc, &chain->arcs, arcs)
	{
		float weight = began_on(chain, &trail, arc) + came_along(chain, &trail, arc);

		all += weight;
		agreed += agrees(tracer, &trail, arc) ? weight : 0;
	}

	/* A shade more than the whole, so that rounding leaves no sample behind. */
	double scale = own + all > 0 ? (trail.to - trail.from) * 1.0001 / (own + all) : 0;
	double arc_scale = agreed > 0 ? scale * all / agreed : scale;

	conclude_at(tracer, &trail, tracer->skidded->node, cut(&trail, plain * scale));
	for_span(origin, &chain->origins, block->origins) conclude_at(
		tracer, &trail, origin->node, cut(&trail, began_at(chain, &trail, origin) * scale));
	for_span(arc, &chain->arcs, arcs)
	{
		if ((int)trail.from == (int)trail.to)
			return;
		if (agreed > 0 && agreed < all && !agrees(tracer, &trail, arc))
			continue;

		int began = cut(&trail, began_on(chain, &trail, arc) * arc_scale);
		double middle = trail.from;
		int came = cut(&trail, came_along(chain, &trail, arc) * arc_scale);

		if (!began && !came)
			continue;

		struct trail next = take_arc(chain, trail, arc);

		conclude_at(tracer, &next, chain->blocks.items[arc->from].last, began);
		next.to = trail.from;
		next.from = middle;
		if (came)
			follow(tracer, next, 0);
	}

	int unexplained = cut(&trail, trail.to);

	/* Where the cause is out of sight, the samples stay where they fell. */
	if (unexplained)
		conclude(tracer, (struct cause){ .node = tracer->skidded->node,
						 .flags = BLAME_DOUBTFUL,
						 .weight = unexplained });
}

void chain_trace(const struct chain *chain, const struct skidded_point *skidded, uint32_t block,
		 unsigned index, const way_list *last_ways, cause_list *causes)
{
	const struct tracer tracer = {
		.chain = chain, .skidded = skidded, .last_ways = last_ways, .causes = causes
	};
	double start = skidded_offset(skidded);

	follow(&tracer,
	       (struct trail){ .block = block,
			       .ahead = index,
			       .from = start,
			       .to = start +
				     MIN(ceilf(skidded->count * chain->traced), MOST_TRACED) },
	       chain->counted == COUNTS_TIME ? chain->blocks.items[block].runs.value : 0);
}
