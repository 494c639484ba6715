#include "resolve/skid/graph.h"

#include <stddef.h>

#include "base/sort.h"
#include "resolve/skid/sweep.h"

enum { MOST_PARTS = 8, LARGEST_STRETCH = 4 << 20, MOST_NODES = INT32_MAX };

#define STRETCH_KEY offsetof(struct stretch, size)

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images)
{
	*graph = (struct graph){ .recording = recording,
				 .images = images,
				 .regions = g_new0(struct region, recording->modules.count),
				 .region_count = recording->modules.count };
	graph->sweeper = sweeper_new(graph, graph->decoders);
	array_resize(&graph->stretch_of_block, 1);
	array_resize(&graph->stretches, 1);
	array_resize(&graph->routines, 1);
}

void graph_free(struct graph *graph)
{
	for (struct region *region = graph->regions; region < graph->regions + graph->region_count;
	     region++) {
		array_free(&region->unswept);
		array_free(&region->jumps);
		array_free(&region->exits);
		table_free(&region->landings);
		multimap_free(&region->arrivals);
	}
	g_free(graph->regions);
	sweeper_free(graph->sweeper);
	array_free(&graph->flags);
	array_free(&graph->stretch_of_block);
	table_free(&graph->stretches);
	array_free(&graph->routines);
	multimap_free(&graph->departures);
	table_free(&graph->links);
	array_free(&graph->sources);
}

static uint32_t find_stretch(struct graph *graph, uint32_t module, uint64_t address)
{
	struct stretch key = { address, module };

	return table_find_key(&graph->stretches, &key, STRETCH_KEY);
}

static void add_stretch(struct graph *graph, uint32_t module, const struct code_range *range)
{
	struct stretch stretch = { range->address, module, .size = range->size,
				   .routine = graph->routines.count, .is_entry = range->is_entry };

	if (find_stretch(graph, module, range->address) != TABLE_ABSENT)
		return;
	if (range->size && range->size <= LARGEST_STRETCH &&
	    graph->stretch_of_block.count < MOST_NODES / NODE_BLOCK)
		stretch.first_node = graph->stretch_of_block.count * NODE_BLOCK;
	for (uint64_t at = 0; stretch.first_node && at < stretch.size + LONGEST_INSTRUCTION;
	     at += NODE_BLOCK)
		array_push(&graph->stretch_of_block, graph->stretches.count);
	array_push(&graph->stretches, stretch);
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct code_range *)a)->address,
		       ((const struct code_range *)b)->address);
}

static void add_routine(struct graph *graph, uint32_t module, const struct code_range *range)
{
	struct image *image = graph->images[module];
	struct routine routine = { module, graph->stretches.count };
	struct code_range parts[MOST_PARTS] = { *range };
	unsigned count = 1;

	if (image->ops->related_ranges)
		count += image->ops->related_ranges(image, range, parts + 1, MOST_PARTS - 1);
	qsort(parts, count, sizeof(*parts), by_address);
	for (unsigned i = 0; i < count; i++)
		add_stretch(graph, module, &parts[i]);
	routine.end_stretch = graph->stretches.count;
	array_push(&graph->regions[module].unswept, graph->routines.count);
	array_push(&graph->routines, routine);
}

static uint32_t position_in(const struct stretch *stretch, uint64_t address)
{
	return stretch->first_node && address - stretch->address < stretch->size
		       ? stretch->first_node + (address - stretch->address)
		       : 0;
}

/* Where an address's flags are, or will be once its routine has been swept. */
static uint32_t position_of(struct graph *graph, uint32_t module, uint64_t address)
{
	const struct stretch *last = &graph->stretches.items[graph->last_stretch];
	struct image *image = graph->images[module];
	struct code_range range;

	if (last->module == module && address - last->address < last->size)
		return position_in(last, address);
	if (!image->ops->range_at(image, address, &range))
		return 0;
	if (find_stretch(graph, module, range.address) == TABLE_ABSENT)
		add_routine(graph, module, &range);
	graph->last_stretch = find_stretch(graph, module, range.address);
	return position_in(&graph->stretches.items[graph->last_stretch], address);
}

static uint32_t position_before(struct graph *graph, uint32_t row, unsigned back)
{
	const struct location *location = &graph->recording->locations.items[row];
	struct image *image = row ? graph->images[location->module] : NULL;
	uint64_t address;

	if (!image || !image->ops->address_of(image, location, &address))
		return 0;
	return position_of(graph, location->module, address - back);
}

uint32_t graph_expect(struct graph *graph, uint32_t location)
{
	return position_before(graph, location, 0);
}

static void make_room_for_flags(struct graph *graph)
{
	array_resize(&graph->flags, (size_t)graph->stretch_of_block.count * NODE_BLOCK);
}

void graph_decode_expected(struct graph *graph)
{
	/* Callees will follow, and room that is never touched costs nothing. */
	array_reserve(&graph->flags, (size_t)graph->stretch_of_block.count * NODE_BLOCK * 3 / 2);
	make_room_for_flags(graph);
	sweep_all_regions(graph);
}

static uint32_t swept(struct graph *graph, uint32_t position)
{
	make_room_for_flags(graph);
	sweep_region(graph->sweeper, graph_stretch(graph, position)->module);
	return position;
}

static uint32_t existing(const struct graph *graph, uint32_t position)
{
	return graph_flags(graph, position) & NODE_EXISTS ? position : 0;
}

uint32_t graph_find_within(const struct graph *graph, const struct routine *routine,
			   uint64_t address)
{
	uint32_t position = 0;

	for (uint32_t i = routine->first_stretch; i < routine->end_stretch && !position; i++)
		position = position_in(&graph->stretches.items[i], address);
	return existing(graph, position);
}

uint32_t graph_node_at(struct graph *graph, uint32_t location)
{
	return existing(graph, swept(graph, position_before(graph, location, 0)));
}

uint32_t graph_call_before(struct graph *graph, uint32_t location)
{
	uint32_t last_byte = swept(graph, position_before(graph, location, 1));
	uint32_t node = last_byte ? graph_neighbour(graph, last_byte + 1, -1) : 0;

	return graph_flags(graph, node) & NODE_CALLS &&
			       node + graph_instruction(graph, node).length == last_byte + 1
		       ? node
		       : 0;
}

uint32_t graph_target(struct graph *graph, uint32_t node)
{
	struct instruction branch = graph_instruction(graph, node);
	uint32_t module = graph_stretch(graph, node)->module;

	if (!(branch.traits & TRAIT_DIRECT))
		return 0;

	uint32_t known = find_stretch(graph, module, branch.target);
	uint32_t position = known == TABLE_ABSENT
				    ? position_of(graph, module, branch.target)
				    : position_in(&graph->stretches.items[known], branch.target);

	return existing(graph, swept(graph, position));
}

static struct region *region_of(const struct graph *graph, uint32_t node)
{
	return &graph->regions[graph_stretch(graph, node)->module];
}

void graph_link(struct graph *graph, uint32_t from, uint32_t entry)
{
	uint64_t pair = (uint64_t)from << 32 | entry;
	uint32_t known = graph->links.count;

	if (table_intern(&graph->links, pair) < known)
		return;
	multimap_add(&graph->departures, from, entry);
	multimap_add(&region_of(graph, entry)->arrivals, graph_address(graph, entry), from);
}

const node_list *graph_sources(struct graph *graph, uint32_t node)
{
	node_list *sources = &graph->sources;
	struct region *region = region_of(graph, node);

	sources->count = 0;
	if (graph_flags(graph, node) & NODE_JUMPED_TO) {
		struct routine routine = graph_routine(graph, node);
		const uint64_t *jumps = region->jumps.items + routine.first_jump;

		for (uint32_t i = count_up_to(jumps, routine.end_jump - routine.first_jump,
					      sizeof(*jumps), (uint64_t)node << 32 | UINT32_MAX);
		     i-- && jumps[i] >> 32 == node && sources->count < MOST_BRANCHES;)
			array_push(sources, (uint32_t)jumps[i]);
	}
	if (graph_flags(graph, node) & NODE_FALLEN_TO)
		return sources;
	for_each_link(link, &region->arrivals, graph_address(graph, node)) {
		if (sources->count == MOST_BRANCHES)
			break;
		array_push(sources, multimap_number(&region->arrivals, link));
	}
	return sources;
}

/* Code with no visible way in is padding, or is entered from elsewhere or by an indirect jump. */
static bool is_orphan(struct graph *graph, uint32_t node)
{
	return !(graph_flags(graph, node) & (NODE_FALLEN_TO | NODE_JUMPED_TO | NODE_ENTRY)) &&
	       !graph_call_above(graph, node) &&
	       !(graph_instruction(graph, node).traits & TRAIT_PADDING) &&
	       !multimap_first_link(&region_of(graph, node)->arrivals, graph_address(graph, node));
}

bool graph_is_landing(struct graph *graph, uint32_t node, uint32_t *table)
{
	*table = 0;
	if (!(graph_flags(graph, node) & NODE_IN_TABLE))
		return is_orphan(graph, node);

	struct region *region = region_of(graph, node);
	uint32_t row = table_find_key(&region->landings, &node, sizeof(node));

	*table = region->landings.items[row].table;
	return true;
}

bool graph_locate(const struct graph *graph, uint32_t node, uint16_t flags,
		  struct location *location)
{
	uint32_t module = graph_stretch(graph, node)->module;
	struct image *image = graph->images[module];

	*location = (struct location){ .module = module, .flags = flags };
	return image->ops->location_of(image, graph_address(graph, node), location);
}
