/* Makes a chain of the code within skid of a sample, fits it, and follows each sample back. */
#include "base/sort.h"
#include "machine/freeze.h"
#include "resolve/skid/chain.h"
#include "resolve/skid/heat.h"

#define UNREACHED UINT8_MAX
/* For all events together: blocks in the chains, turns at fitting one, and samples traced. */
#define BLOCK_BUDGET 1e5
#define FITTING_BUDGET 3e5
#define TRACING_BUDGET 2e5
/* For which a block is worth adding, while there is room. */
#define LEAST_TRAFFIC 0.05F
/*
 * For each instruction of skid. With less, the choice of a caller or a callee is a guess, and makes
 * the totals of functions worse.
 */
#define LEAST_TRAFFIC_TO_LEAVE 0.12F
#define STALL_CHANCE 0.025F
#define STRAY_SHARE 0.01F
/* The branches that are looked at, for each that a block's traffic could pay for. */
enum { CANDIDATES_A_WAY = 16 };
enum { MARGIN = 4, REACH = MOST_SKID + LONGEST_BLOCK + 4 * MARGIN };

/* Where a point's samples are in the chain. */
struct spot {
	uint32_t block, index;
};

struct spreader {
	struct chain chain;
	const skidded_list *skidded_points;
	ARRAY(struct spot) spots; /* for each of those */
	node_list waiting[MOST_SKID]; /* blocks to look back from, by their distance */
	float share; /* of the budgets */
	float usual_traffic; /* of a block with samples */
	float chances[REACH], beyond[REACH];
	way_list ways;
	cause_list causes;
};

static bool can_cause(const struct chain *chain, const struct instruction *instruction)
{
	switch (chain->counted) {
	case COUNTS_TIME:
		return instruction->effort >= EFFORT_STORE ||
		       chain->skid->waits[instruction->effort];
	case COUNTS_ACCESSES:
		return instruction->traits & TRAIT_MEMORY;
	case COUNTS_MISSES:
		return false;
	default:
		return instruction->flow != FLOW_NEXT && instruction->flow != FLOW_STOP;
	}
}

/* Whether a block can run on from one instruction to the next, if the first is no branch. */
static bool runs_on(const struct graph *graph, uint32_t node, uint32_t next)
{
	return graph_is_straight(graph, next) && node / LONGEST_BLOCK == next / LONGEST_BLOCK;
}

static uint32_t end_of_block(const struct graph *graph, uint32_t node)
{
	for (;;) {
		struct instruction instruction = graph_instruction(graph, node);
		uint32_t next = graph_existing(graph, node + instruction.length);

		if (instruction.flow != FLOW_NEXT || !runs_on(graph, node, next))
			return node;
		node = next;
	}
}

/* Its origins are listed from the last up. */
static void read_block(struct chain *chain, struct block *block)
{
	struct instruction instruction = graph_instruction(chain->graph, block->last);

	block->flow = instruction.flow;
	block->is_guessed = (chain->counted == COUNTS_TIME || chain->counted == COUNTS_MISSES) &&
			    (instruction.flow == FLOW_CONDITIONAL ||
			     instruction_is_indirect(&instruction, FLOW_JUMP) ||
			     instruction_is_indirect(&instruction, FLOW_CALL));
	block->origins.first = chain->origins.count;
	for (block->first = block->last;;) {
		uint32_t above = graph_straight_above(chain->graph, block->first);

		if (can_cause(chain, &instruction))
			array_push(&chain->origins,
				   (struct origin){ .node = block->first,
						    .index = block->length,
						    .stall_factor = 1,
						    .effort = instruction.effort,
						    .uses_memory =
							    instruction.traits & TRAIT_MEMORY });
		block->length++;
		if (!above || !runs_on(chain->graph, above, block->first))
			break;
		instruction = graph_instruction(chain->graph, above);
		if (instruction.flow != FLOW_NEXT)
			break;
		block->first = above;
	}
	block->origins.end = chain->origins.count;
	for_span(origin, &chain->origins, block->origins) origin->index =
		block->length - 1 - origin->index;
}

static uint32_t block_ending_at(struct chain *chain, uint32_t last)
{
	struct block fresh = { .last = last, .distance = UNREACHED };
	uint32_t number = table_intern_key(&chain->blocks, &fresh, sizeof(last));

	if (!chain->blocks.items[number].length)
		read_block(chain, &chain->blocks.items[number]);
	return number;
}

static void reach(struct spreader *spreader, uint32_t number, unsigned distance)
{
	struct block *block = &spreader->chain.blocks.items[number];

	if (distance < MIN(block->distance, spreader->chain.skid->longest)) {
		block->distance = distance;
		array_push(&spreader->waiting[distance], number);
	}
}

/* An instruction that faulted is about to run again, and is its own cause. */
static bool stays(const struct chain *chain, const struct skidded_point *skidded)
{
	const struct point *point = &chain->graph->recording->points.items[skidded->point];

	return point->flags & POINT_RESTARTED;
}

static void add_samples(struct chain *chain, struct spot spot, uint64_t count)
{
	struct block *block = &chain->blocks.items[spot.block];

	/* Points come in address order, except in JIT code that was replaced. */
	if (block->sampled.end != chain->sampled.count || !block->samples) {
		struct span before = block->sampled;

		block->sampled.first = chain->sampled.count;
		for (uint32_t i = before.first; i < before.end; i++) {
			struct sampled moved = chain->sampled.items[i];

			array_push(&chain->sampled, moved);
		}
		block->sampled.end = chain->sampled.count;
	}
	block->samples += count;
	block->traffic += count;
	for_span(sampled, &chain->sampled, block->sampled)
	{
		if (sampled->index == spot.index) {
			sampled->samples += count;
			return;
		}
	}
	array_push(&chain->sampled, (struct sampled){ .index = spot.index, .samples = count });
	block->sampled.end++;
}

static void add_sampled_blocks(struct spreader *spreader)
{
	struct chain *chain = &spreader->chain;
	struct spot spot = { 0 };
	uint32_t at = 0;
	double samples = 0;

	for_each(skidded, spreader->skidded_points) {
		if (!at || skidded->node < at ||
		    skidded->node > chain->blocks.items[spot.block].last) {
			spot = (struct spot){ .block = block_ending_at(
						      chain,
						      end_of_block(chain->graph, skidded->node)) };
			at = chain->blocks.items[spot.block].first;
		}
		for (; at < skidded->node; at++)
			spot.index += graph_flags(chain->graph, at) & NODE_EXISTS;
		array_push(&spreader->spots, spot);
		if (stays(chain, skidded))
			continue;
		add_samples(chain, spot, skidded->count);
		reach(spreader, spot.block, spot.index);
		samples += skidded->count;
	}
	spreader->usual_traffic = samples / chain->blocks.count;
	chain->traced = MIN(TRACING_BUDGET * spreader->share / samples, 1);
}

/*
 * A large program has far more ways than ever run. Those from code that is already in the chain are
 * always kept, and the others if enough samples could have come by each.
 */
static void look_back_from(struct spreader *spreader, uint32_t number)
{
	struct chain *chain = &spreader->chain;
	struct block block = chain->blocks.items[number];
	way_list *ways = &spreader->ways;
	uint32_t first = chain->arcs.count, kept = 0;
	bool guessed = graph_flags(chain->graph, block.first) & NODE_ENTRY;

	float fullness = chain->blocks.count / (BLOCK_BUDGET * spreader->share);
	float affordable =
		block.traffic / (LEAST_TRAFFIC + spreader->usual_traffic * fullness * fullness);

	ways_into(chain->graph, block.first,
		  MIN(CANDIDATES_A_WAY * (affordable + 2), MOST_BRANCHES), ways);

	for_each(way, ways) {
		guessed |= way->guessed;
		if (way->kind == WAY_UNSEEN)
			continue;
		if (ways->count <= affordable ||
		    table_find_key(&chain->blocks, &way->node, sizeof(way->node)) != TABLE_ABSENT)
			ways->items[kept++] = *way;
	}
	if (!kept && ways->count && !guessed)
		kept = 1;
	ways->count = kept;

	float weights = 0;

	for_each(way, ways) {
		uint32_t from = block_ending_at(chain, way->node);

		array_push(&chain->arcs,
			   (struct arc){ .from = from, .to = number, .kind = way->kind });
		weights += chain->blocks.items[from].samples + 1;
	}
	chain->blocks.items[number].arcs_in = (struct span){ first, chain->arcs.count };
	chain->blocks.items[number].open = guessed || !kept;
	for_span(arc, &chain->arcs, chain->blocks.items[number].arcs_in)
	{
		struct block *from = &chain->blocks.items[arc->from];

		if (from->distance > block.distance)
			from->traffic += block.traffic * (from->samples + 1) / weights;
		reach(spreader, arc->from, block.distance + from->length);
	}
}

/* Copies a block's rows to the end of a new array. */
#define move_span(rows, from, to)                               \
	({                                                      \
		uint32_t first_ = (to)->count;                  \
		for_span(row, from, rows) array_push(to, *row); \
		(rows) = (struct span){ first_, (to)->count };  \
	})

/* Most arcs then lead forwards and not far, so that passes are few and stay in the cache. */
static void sort_blocks(struct spreader *spreader)
{
	struct chain *chain = &spreader->chain, old = *chain;
	g_autofree uint64_t *order = g_new(uint64_t, old.blocks.count);
	g_autofree uint32_t *numbers = g_new(uint32_t, old.blocks.count);

	for (uint32_t i = 0; i < old.blocks.count; i++)
		order[i] = (uint64_t)old.blocks.items[i].last << 32 | i;
	sort_by_first(order, old.blocks.count, sizeof(*order));
	chain->blocks = (__typeof__(old.blocks)){ 0 };
	chain->origins = (__typeof__(old.origins)){ 0 };
	chain->arcs = (__typeof__(old.arcs)){ 0 };
	for (uint32_t i = 0; i < old.blocks.count; i++) {
		struct block block = old.blocks.items[(uint32_t)order[i]];

		numbers[(uint32_t)order[i]] = i;
		move_span(block.origins, &old.origins, &chain->origins);
		move_span(block.arcs_in, &old.arcs, &chain->arcs);
		array_push(&chain->blocks, block);
	}
	for_each(arc, &chain->arcs) {
		arc->from = numbers[arc->from];
		arc->to = numbers[arc->to];
	}
	for_each(spot, &spreader->spots)
		spot->block = numbers[spot->block];
	table_free(&old.blocks);
	array_free(&old.origins);
	array_free(&old.arcs);
}

static void list_arcs_out(struct chain *chain)
{
	uint32_t count = 0;

	for_each(arc, &chain->arcs)
		chain->blocks.items[arc->from].arcs_out.end++;
	for_each(block, &chain->blocks) {
		block->arcs_out.first = count;
		count += block->arcs_out.end;
		block->arcs_out.end = block->arcs_out.first;
	}
	array_resize(&chain->arcs_out, count);
	for (uint32_t i = 0; i < count; i++)
		chain->arcs_out
			.items[chain->blocks.items[chain->arcs.items[i].from].arcs_out.end++] = i;
}

static void build_chain(struct spreader *spreader)
{
	struct chain *chain = &spreader->chain;

	add_sampled_blocks(spreader);
	for (unsigned distance = 0; distance < MOST_SKID; distance++) {
		for_each(number, &spreader->waiting[distance])
			if (chain->blocks.items[*number].distance == distance)
				look_back_from(spreader, *number);
		array_free(&spreader->waiting[distance]);
	}
	sort_blocks(spreader);
	list_arcs_out(chain);
}

static void keep_in_function(const struct graph *graph, uint32_t sampled, cause_list *causes)
{
	for_each(cause, causes)
		if (!graph_same_function(graph, cause->node, sampled))
			*cause = (struct cause){ sampled, BLAME_DOUBTFUL, 0, cause->weight };
}

static void blame_points(struct spreader *spreader)
{
	const struct chain *chain = &spreader->chain;

	for (uint32_t i = 0; i < spreader->skidded_points->count; i++) {
		const struct skidded_point *skidded = &spreader->skidded_points->items[i];
		struct spot spot = spreader->spots.items[i];
		struct span arcs = chain->blocks.items[spot.block].arcs_in;
		bool has_choice = !spot.index && arcs.end - arcs.first > 1;

		if (stays(chain, skidded))
			continue;
		if (has_choice)
			ways_of_point(chain->graph,
				      &chain->graph->recording->points.items[skidded->point],
				      skidded->node, &spreader->ways);
		chain_trace(chain, skidded, spot.block, spot.index,
			    has_choice ? &spreader->ways : NULL, &spreader->causes);
		if (chain->blocks.items[spot.block].traffic <
		    LEAST_TRAFFIC_TO_LEAVE * chain->skid->longest)
			keep_in_function(chain->graph, skidded->node, &spreader->causes);
		causes_commit(chain->graph, skidded, &spreader->causes);
	}
}

static enum counted counted_by(const char *event, enum event_cause cause)
{
	g_autofree char *name = g_ascii_strdown(event, strcspn(event, ":#"));

	if (cause != CAUSE_BRANCH)
		return cause == CAUSE_TIME ? COUNTS_TIME : COUNTS_ACCESSES;
	if (strstr(name, "mis") || g_str_has_prefix(name, "topdown"))
		return COUNTS_MISSES;
	return g_str_has_suffix(name, "branches") || !strcmp(name, "branch-instructions") ||
			       !strcmp(name, "ex_ret_brn")
		       ? COUNTS_BRANCHES
		       : COUNTS_SOME_BRANCHES;
}

/*
 * A delay in time is measured over quick instructions, and any stall on the way cuts it short. A
 * little of every distance keeps a stray sample from needing an origin of its own.
 */
static void spread_out(struct spreader *spreader)
{
	const struct skid *skid = spreader->chain.skid;
	float *chances = spreader->chances + MARGIN, *beyond = spreader->beyond;
	float hazard = skid->in_time * STALL_CHANCE, going = 1, farther = 1;

	for (unsigned n = 1; n <= skid->longest; n++) {
		farther = MAX(farther - skid->chances[n], 0);
		chances[n] = (1 - STRAY_SHARE) * going * (skid->chances[n] + hazard * farther) +
			     STRAY_SHARE / skid->longest;
		going *= 1 - hazard;
	}
	for (unsigned n = skid->longest; n-- > 0;)
		beyond[n] = beyond[n + 1] + chances[n + 1];
	spreader->chain.chances = chances;
	spreader->chain.beyond = beyond;
	spreader->chain.width = (skid->longest + 3) & ~3;
}

static void weigh_origins(struct chain *chain, const skidded_list *skidded_points)
{
	struct heat heat = heat_of(chain->graph, skidded_points);
	unsigned lag = skid_lag(chain->skid);

	for_each(origin, &chain->origins)
		origin->stall_factor = heat_stall_factor(
			&heat, lag, origin->node, STALL_OF_LOAD * usual_misses(origin->effort));
	heat_free(&heat);
}

void skid_spread_back(struct graph *graph, const skidded_list *skidded_points,
		      const struct event_type *event_type, const struct skid *skid)
{
	struct spreader spreader = {
		.chain = { .graph = graph,
			   .skid = skid,
			   .counted = counted_by(recording_text(graph->recording, event_type->name),
						 event_type->cause) },
		.skidded_points = skidded_points,
		.share = (float)skidded_points->count / graph->recording->points.count
	};
	struct chain *chain = &spreader.chain;

	spread_out(&spreader);
	build_chain(&spreader);
	if (chain->counted == COUNTS_ACCESSES && skid_is_in_time(skid))
		weigh_origins(chain, skidded_points);
	chain->leaving = g_new0(float, (size_t)chain->blocks.count * chain->width);
	chain->rows = g_new0(uint32_t, chain->blocks.count);
	chain->stale = g_new0(bool, chain->blocks.count);
	chain_fit(chain, FITTING_BUDGET * spreader.share);
	g_free(chain->worth);
	g_free(chain->rows);
	g_free(chain->stale);
	blame_points(&spreader);
	g_free(chain->leaving);
	table_free(&chain->blocks);
	array_free(&chain->origins);
	array_free(&chain->sampled);
	array_free(&chain->arcs);
	array_free(&chain->arcs_out);
	array_free(&chain->active);
	array_free(&spreader.spots);
	array_free(&spreader.ways);
	array_free(&spreader.causes);
}
