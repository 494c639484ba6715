/* Makes a chain of each connected component of the code within skid of a sample, and fits it. */
#include "base/sort.h"
#include "resolve/skid/chain.h"

/* Steps along an arc, in all rounds of all chains: about 30 ms of work. */
#define FITTING_BUDGET 12e6
enum { LARGE_PROGRAM = 4000, WARM_REACH = 8 };
enum { FEWEST_ROUNDS = 3, MOST_ROUNDS = 400, ROUNDS_IF_ASSUMED = 10 };

/* An instruction from which a sampled one can be reached. */
struct site {
	uint32_t node;
	uint32_t distance; /* to the nearest sampled one */
	uint32_t first_way, end_way;
	uint32_t parent; /* in a union-find forest of the connected components */
	uint32_t state;
	uint32_t first_skidded; /* one more than the position; chained by `next_skidded` */
	float samples;
	bool open;
};

struct spreader {
	struct graph *graph;
	const skidded_list *skidded_points;
	const struct skid *skid;
	enum event_cause cause;
	TABLE(struct site) sites; /* by node */
	ARRAY(uint32_t) next_skidded;
	way_list ways, scratch;
	cause_list causes;
	uint32_t sampled_sites; /* they come first */
	double samples;
};

static uint32_t site_for(struct spreader *spreader, uint32_t node, uint32_t distance)
{
	struct site fresh = { .node = node, .distance = distance, .parent = spreader->sites.count };

	return table_intern_key(&spreader->sites, &fresh, sizeof(node));
}

static uint32_t root_of(struct spreader *spreader, uint32_t site)
{
	struct site *sites = spreader->sites.items;

	while (sites[site].parent != site)
		site = sites[site].parent = sites[sites[site].parent].parent;
	return site;
}

static void add_sampled_sites(struct spreader *spreader)
{
	const struct point *points = spreader->graph->recording->points.items;

	array_resize(&spreader->sites, 1);
	array_resize(&spreader->next_skidded, spreader->skidded_points->count);
	for (uint32_t i = 0; i < spreader->skidded_points->count; i++) {
		const struct skidded_point *skidded = &spreader->skidded_points->items[i];

		if (points[skidded->point].flags & POINT_RESTARTED)
			continue;

		uint32_t number = site_for(spreader, skidded->node, 0);
		struct site *site = &spreader->sites.items[number];

		spreader->next_skidded.items[i] = site->first_skidded;
		site->first_skidded = i + 1;
		site->samples += skidded->count;
		spreader->samples += skidded->count;
	}
}

static bool is_sampled(struct spreader *spreader, uint32_t node)
{
	return graph_flags(spreader->graph, node) & NODE_SAMPLED &&
	       table_find_key(&spreader->sites, &node, sizeof(node)) < spreader->sampled_sites;
}

static bool is_warm(struct spreader *spreader, uint32_t node)
{
	for (unsigned step = 0; node && step < WARM_REACH; step++) {
		if (is_sampled(spreader, node))
			return true;
		node = graph_above(spreader->graph, node);
	}
	return false;
}

/*
 * A large program has far more ways than ever run, and too many to weigh. There, a way with no
 * samples near it is given up if another has some, and at most one is kept if none has.
 */
static void drop_cold_ways(struct spreader *spreader, way_list *ways)
{
	uint32_t kept = 0;

	if (spreader->sampled_sites < LARGE_PROGRAM || ways->count < 2)
		return;
	for_each(way, ways)
		if (is_warm(spreader, way->node))
			ways->items[kept++] = *way;
	ways->count = kept ?: !ways->items[0].guessed;
}

static void look_back_from(struct spreader *spreader, uint32_t number)
{
	struct site site = spreader->sites.items[number];

	ways_into(spreader->graph, site.node, &spreader->scratch);
	drop_cold_ways(spreader, &spreader->scratch);
	spreader->sites.items[number].open = !spreader->scratch.count;
	if (graph_instruction(spreader->graph, site.node).traits & TRAIT_REPEATS)
		array_push(&spreader->scratch, (struct way){ site.node, WAY_JUMP });
	spreader->sites.items[number].first_way = spreader->ways.count;
	for_each(way, &spreader->scratch) {
		uint32_t other =
			root_of(spreader, site_for(spreader, way->node, site.distance + 1));

		spreader->sites.items[other].parent = root_of(spreader, number);
		array_push(&spreader->ways, *way);
	}
	spreader->sites.items[number].end_way = spreader->ways.count;
}

static struct site *site_at(struct spreader *spreader, uint32_t node)
{
	return &spreader->sites.items[site_for(spreader, node, 0)];
}

static void build_chain(struct spreader *spreader, const uint64_t *members, uint32_t count,
			struct chain *chain)
{
	const struct graph *graph = spreader->graph;

	for (uint32_t state = 0; state < count; state++)
		site_at(spreader, (uint32_t)members[state])->state = state;
	for (uint32_t state = 0; state < count; state++) {
		const struct site *site = site_at(spreader, (uint32_t)members[state]);
		uint32_t above = graph_straight_above(graph, site->node);
		bool continues = state && (uint32_t)members[state - 1] == above &&
				 graph_instruction(graph, above).flow == FLOW_NEXT;

		array_push(&chain->states, (struct state){ site->node, chain->arcs.count,
							   site->samples, !continues, site->open });
		for (uint32_t i = site->first_way; i < site->end_way; i++)
			array_push(&chain->arcs,
				   (struct arc){
					   site_at(spreader, spreader->ways.items[i].node)->state,
					   state, spreader->ways.items[i].kind });
	}
	array_push(&chain->states, (struct state){ .first_arc = chain->arcs.count });
}

/* A chain's part of the budget is its part of the samples. Few samples cannot bear many rounds. */
static unsigned rounds_for(const struct spreader *spreader, const struct chain *chain)
{
	double samples = 0, work = (chain->arcs.count + 1.0) * (spreader->skid->longest + 1);

	for_each(state, &chain->states)
		samples += state->samples;

	double rounds = MIN(FITTING_BUDGET * samples / spreader->samples / work, samples);

	return CLAMP(rounds, FEWEST_ROUNDS,
		     spreader->skid->measured ? MOST_ROUNDS : ROUNDS_IF_ASSUMED);
}

static void blame_state(struct spreader *spreader, const struct chain *chain, uint32_t state)
{
	const struct state *own = &chain->states.items[state];
	bool has_choice = own[1].first_arc - own->first_arc > 1;

	for (uint32_t i = site_at(spreader, own->node)->first_skidded; i;
	     i = spreader->next_skidded.items[i - 1]) {
		const struct skidded_point *skidded = &spreader->skidded_points->items[i - 1];

		if (has_choice)
			ways_of_point(spreader->graph,
				      &spreader->graph->recording->points.items[skidded->point],
				      skidded->node, &spreader->scratch);
		chain_trace(chain, skidded, state, has_choice ? &spreader->scratch : NULL,
			    &spreader->causes);
		causes_commit(spreader->graph, skidded, &spreader->causes);
	}
}

static void correct_component(struct spreader *spreader, const uint64_t *members, uint32_t count)
{
	struct chain chain = { .graph = spreader->graph,
			       .skid = spreader->skid,
			       .cause = spreader->cause };

	build_chain(spreader, members, count, &chain);
	chain_fit(&chain, rounds_for(spreader, &chain));
	for (uint32_t state = 0; state < count; state++)
		blame_state(spreader, &chain, state);
	chain_free(&chain);
}

static void correct_components(struct spreader *spreader)
{
	ARRAY(uint64_t) members = { 0 }; /* a component's root, above a node */

	for (uint32_t site = 1; site < spreader->sites.count; site++)
		array_push(&members, (uint64_t)root_of(spreader, site) << 32 |
					     spreader->sites.items[site].node);
	array_sort_by_first(&members);
	for (uint32_t first = 0, end = 1; first < members.count; end++) {
		if (end == members.count ||
		    members.items[end] >> 32 != members.items[first] >> 32) {
			correct_component(spreader, members.items + first, end - first);
			first = end;
		}
	}
	array_free(&members);
}

void skid_spread_back(struct graph *graph, const skidded_list *skidded_points,
		      enum event_cause cause, const struct skid *skid)
{
	struct spreader spreader = {
		.graph = graph, .skidded_points = skidded_points, .skid = skid, .cause = cause
	};

	add_sampled_sites(&spreader);
	spreader.sampled_sites = spreader.sites.count;
	for (uint32_t site = 1; site < spreader.sites.count; site++)
		if (spreader.sites.items[site].distance < skid->longest)
			look_back_from(&spreader, site);
	correct_components(&spreader);
	table_free(&spreader.sites);
	array_free(&spreader.next_skidded);
	array_free(&spreader.ways);
	array_free(&spreader.scratch);
	array_free(&spreader.causes);
}
