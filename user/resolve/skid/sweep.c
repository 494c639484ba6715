#include "resolve/skid/sweep.h"

#include "base/parallel.h"
#include "base/sort.h"

/* Fewer bytes of code are swept sooner than a thread has learnt their encodings. */
enum { WORTH_THREADS = 1 << 20 };

struct sweeper *sweeper_new(struct graph *graph, struct decoder *decoders[2])
{
	struct sweeper *sweeper = g_new(struct sweeper, 1);

	*sweeper = (struct sweeper){ graph, { decoder_new(false), decoder_new(true) } };
	if (decoders)
		memcpy(decoders, sweeper->decoders, sizeof(sweeper->decoders));
	return sweeper;
}

void sweeper_free(struct sweeper *sweeper)
{
	decoder_free(sweeper->decoders[0]);
	decoder_free(sweeper->decoders[1]);
	array_free(&sweeper->landmarks);
	g_free(sweeper);
}

static void mark_entry(struct sweeper *sweeper, uint32_t node)
{
	struct graph *graph = sweeper->graph;

	graph->flags.items[node] |= NODE_ENTRY;
	for (; node; node = graph_neighbour(graph, node, 1)) {
		graph->flags.items[node] |= NODE_BARE_STACK;
		if (graph_decode(graph, sweeper->decoders, node).traits & TRAIT_MOVES_STACK)
			break;
	}
}

static void sweep_stretch(struct sweeper *sweeper, struct stretch *stretch)
{
	struct graph *graph = sweeper->graph;
	struct image *image = graph->images[stretch->module];
	uint32_t first = sweeper->landmarks.count;

	if (stretch->first_node)
		stretch->bytes = image->ops->bytes(image, stretch->address, stretch->size);
	if (!stretch->bytes)
		return;
	decoder_sweep(sweeper->decoders[image->is_32_bit], stretch->bytes, stretch->size,
		      stretch->address, graph->flags.items + stretch->first_node,
		      NODE_EXISTS | NODE_FALLEN_TO, &sweeper->landmarks);
	for (uint32_t i = first; i < sweeper->landmarks.count; i++)
		sweeper->landmarks.items[i].offset += stretch->first_node;
	graph->flags.items[stretch->first_node] = NODE_EXISTS;
	if (stretch->is_entry)
		mark_entry(sweeper, stretch->first_node);
}

/* Returns whether the branch stays in its routine. */
static bool link_direct(struct graph *graph, const struct routine *routine, uint32_t from,
			uint64_t target)
{
	struct region *region = &graph->regions[routine->module];
	uint32_t to = graph_find_within(graph, routine, target);

	if (to) {
		graph->flags.items[to] |= NODE_JUMPED_TO;
		array_push(&region->jumps, (uint64_t)to << 32 | from);
	} else {
		multimap_add(&region->arrivals, target, from);
	}
	return to;
}

/* Returns whether there are indirect jumps. */
static bool link_branches(struct sweeper *sweeper, const struct routine *routine)
{
	static const uint8_t flags_of[FLOW_STOP + 1] = {
		[FLOW_CALL] = NODE_CALLS, [FLOW_RETURN] = NODE_BARE_STACK
	};
	struct graph *graph = sweeper->graph;
	bool has_indirect = false;

	for_each(landmark, &sweeper->landmarks) {
		const struct instruction *instruction = &landmark->instruction;
		struct exit exit = { landmark->offset, 0, instruction->flow,
				     instruction_is_indirect(instruction, FLOW_JUMP) };
		bool leaves = exit.flow == FLOW_RETURN || exit.is_indirect_jump;

		graph->flags.items[exit.node] |= flags_of[exit.flow];
		graph->flags.items[exit.node + instruction->length] &=
			~(instruction_falls_through(instruction) ? 0 : NODE_FALLEN_TO);
		if (instruction->traits & TRAIT_DIRECT)
			leaves = !link_direct(graph, routine, exit.node, instruction->target) &&
				 exit.flow != FLOW_CALL;
		if (leaves)
			array_push(&graph->regions[routine->module].exits, exit);
		has_indirect |= exit.is_indirect_jump;
	}
	return has_indirect;
}

/* Padding that nothing reaches is no way to what follows it. Returns where it ends. */
static uint32_t cut_off_padding(struct sweeper *sweeper, uint32_t node)
{
	uint8_t *flags = sweeper->graph->flags.items;

	while ((flags[node] & ~NODE_BARE_STACK) == NODE_EXISTS) {
		struct instruction filler = graph_decode(sweeper->graph, sweeper->decoders, node);

		if (!(filler.traits & TRAIT_PADDING))
			break;
		node += filler.length;
		flags[node] &= ~NODE_FALLEN_TO;
	}
	return node;
}

/* Each int3 of a run is a landmark too, and must not start another walk along the run. */
static void cut_off_all_padding(struct sweeper *sweeper)
{
	uint32_t reached = 0;

	for_each(landmark, &sweeper->landmarks) {
		const struct instruction *last = &landmark->instruction;

		if (landmark->offset >= reached && !instruction_falls_through(last) &&
		    last->flow != FLOW_CALL)
			reached = cut_off_padding(sweeper, landmark->offset + last->length);
	}
}

static void sweep_routine(struct sweeper *sweeper, struct routine *routine)
{
	struct graph *graph = sweeper->graph;
	struct region *region = &graph->regions[routine->module];

	sweeper->landmarks.count = 0;
	for (uint32_t i = routine->first_stretch; i < routine->end_stretch; i++)
		sweep_stretch(sweeper, &graph->stretches.items[i]);
	routine->first_jump = region->jumps.count;
	routine->first_exit = region->exits.count;

	bool has_indirect = link_branches(sweeper, routine);

	routine->end_jump = region->jumps.count;
	routine->end_exit = region->exits.count;
	if (routine->end_jump > routine->first_jump)
		sort_by_top_half(region->jumps.items + routine->first_jump,
				 routine->end_jump - routine->first_jump);
	if (has_indirect)
		sweep_jump_tables(sweeper, routine);
	cut_off_all_padding(sweeper);
}

void sweep_region(struct sweeper *sweeper, uint32_t module)
{
	struct region *region = &sweeper->graph->regions[module];

	for_each(routine, &region->unswept)
		sweep_routine(sweeper, &sweeper->graph->routines.items[*routine]);
	region->unswept.count = 0;
}

struct crew {
	struct graph *graph;
	GAsyncQueue *idle; /* sweepers */
	ARRAY(uint64_t) modules; /* each below a number that puts the largest first */
};

static void sweep_next_region(void *context, uint32_t i)
{
	struct crew *crew = context;
	struct sweeper *sweeper =
		g_async_queue_try_pop(crew->idle) ?: sweeper_new(crew->graph, NULL);

	sweep_region(sweeper, (uint32_t)crew->modules.items[i]);
	g_async_queue_push(crew->idle, sweeper);
}

void sweep_all_regions(struct graph *graph)
{
	struct crew crew = { graph, g_async_queue_new() };

	for (uint32_t module = 0; module < graph->region_count; module++)
		if (graph->flags.count < WORTH_THREADS)
			sweep_region(graph->sweeper, module);
		else if (graph->regions[module].unswept.count)
			array_push(&crew.modules,
				   (uint64_t)~graph->regions[module].unswept.count << 32 | module);
	array_sort_by_first(&crew.modules);
	g_async_queue_push(crew.idle, graph->sweeper);
	parallel_for(crew.modules.count, sweep_next_region, &crew);
	for (struct sweeper *sweeper; (sweeper = g_async_queue_try_pop(crew.idle));)
		if (sweeper != graph->sweeper)
			sweeper_free(sweeper);
	g_async_queue_unref(crew.idle);
	array_free(&crew.modules);
}
