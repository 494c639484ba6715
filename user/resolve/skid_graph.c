#include "resolve/skid_graph.h"

#include <stddef.h>

#include "base/memory.h"

enum { NODES_A_PLACE = 24, NODES_AN_EDGE = 4, MOST_EXPECTED = 1 << 20 };
enum { MOST_PARTS = 8, LARGEST_STRETCH = 4 << 20 };

#define STRETCH_KEY offsetof(struct stretch, size)
#define WAITING_KEY offsetof(struct waiting, first_edge)

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images)
{
	*graph = (struct graph){ .recording = recording, .images = images };
	array_push(&graph->nodes, (struct node){ .flags = NODE_FIRST | NODE_DEAD });
	array_resize(&graph->edges, 1);
	array_resize(&graph->routines, 1);
	array_resize(&graph->stretches, 1);
}

void graph_expect(struct graph *graph, uint32_t places)
{
	array_reserve(&graph->nodes, (size_t)MIN(places, MOST_EXPECTED) * NODES_A_PLACE);
	array_reserve(&graph->edges, graph->nodes.capacity / NODES_AN_EDGE);
	array_reserve(&graph->locations, graph->nodes.capacity);
	memory_prefer_huge_pages(graph->nodes.items, graph->nodes.capacity * sizeof(struct node));
}

void graph_free(struct graph *graph)
{
	decoder_free(graph->decoders[0]);
	decoder_free(graph->decoders[1]);
	array_free(&graph->nodes);
	array_free(&graph->edges);
	array_free(&graph->routines);
	array_free(&graph->exits);
	array_free(&graph->locations);
	table_free(&graph->stretches);
	table_free(&graph->waiting);
}

/* The last node from `first` up to `end` that begins at or before an address. */
static uint32_t search(const struct graph *graph, uint32_t first, uint32_t end, uint64_t address)
{
	for (uint32_t count = end - first; count > 1; count -= count / 2)
		if (graph_node(graph, first + count / 2)->address <= address)
			first += count / 2;
	return first;
}

uint32_t graph_find_within(const struct graph *graph, const struct routine *routine,
			   uint64_t address)
{
	uint32_t node = search(graph, routine->first_node, routine->end_node, address);

	return graph_node(graph, node)->address == address ? node : 0;
}

static void decode_stretch(struct graph *graph, uint32_t module, const struct extent *extent)
{
	struct image *image = graph->images[module];
	struct stretch stretch = { extent->address, module, 0, extent->size, graph->nodes.count };
	struct decoder **decoder = &graph->decoders[image->is_32_bit];
	uint16_t flags = NODE_FIRST | (extent->is_entry ? NODE_ENTRY : 0);
	const uint8_t *bytes = NULL;

	if (table_find_key(&graph->stretches, &stretch, STRETCH_KEY) != TABLE_ABSENT)
		return;
	if (!*decoder)
		*decoder = decoder_new(image->is_32_bit);
	if (extent->size <= LARGEST_STRETCH)
		bytes = image->ops->bytes(image, extent->address, extent->size);
	for (uint64_t at = 0; bytes && at < extent->size; flags = 0) {
		array_push(&graph->nodes, (struct node){ .address = extent->address + at,
							 .routine = graph->routines.count,
							 .flags = flags });

		struct node *node = array_last(&graph->nodes);

		decoder_read(*decoder, bytes + at, extent->size - at, node->address,
			     &node->instruction);
		at += node->instruction.length;
	}
	stretch.end_node = graph->nodes.count;
	array_push(&graph->stretches, stretch);
}

static void attach(struct graph *graph, uint32_t edge, uint32_t to)
{
	graph->edges.items[edge].to = to;
	graph->edges.items[edge].next_in = graph_node(graph, to)->first_in;
	graph_node(graph, to)->first_in = edge;
}

static uint32_t add_edge(struct graph *graph, uint32_t from)
{
	struct node *node = graph_node(graph, from);

	array_push(&graph->edges, (struct edge){ .from = from, .next_out = node->first_out });
	return node->first_out = graph->edges.count - 1;
}

void graph_link(struct graph *graph, uint32_t from, uint32_t to)
{
	for (uint32_t edge = graph_node(graph, from)->first_out; edge;
	     edge = graph->edges.items[edge].next_out)
		if (graph->edges.items[edge].to == to)
			return;
	attach(graph, add_edge(graph, from), to);
}

/* A branch out of its function arrives now if that is the start of a known stretch, or waits. */
static void link_outward(struct graph *graph, uint32_t module, uint32_t edge, uint64_t target)
{
	struct stretch key = { .address = target, .module = module };
	uint32_t row = table_find_key(&graph->stretches, &key, STRETCH_KEY);

	if (row != TABLE_ABSENT) {
		const struct stretch *stretch = &graph->stretches.items[row];

		if (stretch->first_node < stretch->end_node)
			attach(graph, edge, stretch->first_node);
		return;
	}

	struct waiting wanted = { target, module };

	row = table_intern_key(&graph->waiting, &wanted, WAITING_KEY);
	graph->edges.items[edge].next_in = graph->waiting.items[row].first_edge;
	graph->waiting.items[row].first_edge = edge;
}

static void admit_waiting(struct graph *graph, uint32_t module, uint32_t node)
{
	struct waiting key = { graph_node(graph, node)->address, module };
	uint32_t row = table_find_key(&graph->waiting, &key, WAITING_KEY);

	if (row == TABLE_ABSENT)
		return;
	for (uint32_t edge = graph->waiting.items[row].first_edge, next; edge; edge = next) {
		next = graph->edges.items[edge].next_in;
		if (!graph->edges.items[edge].to)
			attach(graph, edge, node);
	}
	graph->waiting.items[row].first_edge = 0;
}

/* Returns whether it has indirect jumps. */
static bool link_branches(struct graph *graph, const struct routine *routine)
{
	bool has_indirect = false;

	for (uint32_t node = routine->first_node; node < routine->end_node; node++) {
		const struct instruction *instruction = graph_instruction(graph, node);
		bool leaves = instruction->flow == FLOW_RETURN;

		if (instruction->traits & TRAIT_DIRECT) {
			uint32_t to = graph_find_within(graph, routine, instruction->target);
			uint32_t edge = add_edge(graph, node);

			if (to)
				attach(graph, edge, to);
			else
				link_outward(graph, routine->module, edge, instruction->target);
			leaves = !to && instruction->flow != FLOW_CALL;
		} else if (instruction->flow == FLOW_JUMP) {
			leaves = has_indirect = true;
		}
		if (leaves)
			array_push(&graph->exits, node);
	}
	return has_indirect;
}

/* Code with no visible way in is padding, or is entered from elsewhere or by an indirect jump. */
static void mark_nodes(struct graph *graph, const struct routine *routine)
{
	bool bare_stack = false;

	for (uint32_t number = routine->first_node; number < routine->end_node; number++) {
		struct node *node = graph_node(graph, number);
		const struct instruction *instruction = &node->instruction;

		if (node->flags & NODE_FIRST)
			bare_stack = node->flags & NODE_ENTRY;
		if (bare_stack || instruction->flow == FLOW_RETURN)
			node->flags |= NODE_BARE_STACK;
		bare_stack &= !(instruction->traits & TRAIT_MOVES_STACK);

		if (graph_above(graph, number))
			continue;
		if (node->flags & NODE_FIRST || !(instruction->traits & TRAIT_PADDING))
			admit_waiting(graph, routine->module, number);
		if (node->first_in || node->flags & (NODE_ENTRY | NODE_LANDING) ||
		    (!(node->flags & NODE_FIRST) && node[-1].instruction.flow == FLOW_CALL))
			continue;
		node->flags |= instruction->traits & TRAIT_PADDING ? NODE_DEAD : NODE_LANDING;
	}
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct extent *)a)->address, ((const struct extent *)b)->address);
}

static void decode_routine(struct graph *graph, uint32_t module, const struct extent *extent)
{
	struct image *image = graph->images[module];
	struct routine routine = { module, graph->nodes.count, 0, graph->exits.count };
	struct extent parts[MOST_PARTS] = { *extent };
	unsigned count = 1;

	if (image->ops->related_extents)
		count += image->ops->related_extents(image, extent, parts + 1, MOST_PARTS - 1);
	qsort(parts, count, sizeof(*parts), by_address);
	for (unsigned i = 0; i < count; i++)
		decode_stretch(graph, module, &parts[i]);
	routine.end_node = graph->nodes.count;
	if (link_branches(graph, &routine))
		graph_read_jump_tables(graph, &routine);
	mark_nodes(graph, &routine);
	routine.end_exit = graph->exits.count;
	array_push(&graph->routines, routine);
}

/* The instruction that covers an address. */
static uint32_t node_covering(struct graph *graph, uint32_t module, uint64_t address)
{
	const struct stretch *stretch = &graph->stretches.items[graph->last_stretch];

	if (stretch->module != module || address - stretch->address >= stretch->size) {
		struct image *image = graph->images[module];
		struct extent extent;

		if (!image->ops->extent_at(image, address, &extent))
			return 0;

		struct stretch key = { .address = extent.address, .module = module };

		if (table_find_key(&graph->stretches, &key, STRETCH_KEY) == TABLE_ABSENT)
			decode_routine(graph, module, &extent);
		graph->last_stretch = table_find_key(&graph->stretches, &key, STRETCH_KEY);
		stretch = &graph->stretches.items[graph->last_stretch];
	}
	if (stretch->first_node == stretch->end_node)
		return 0;
	return search(graph, stretch->first_node, stretch->end_node, address);
}

/* The instruction that covers the byte `back` before a location, which is at *address. */
static uint32_t node_near(struct graph *graph, uint32_t row, unsigned back, uint64_t *address)
{
	const struct location *location = &graph->recording->locations.items[row];
	struct image *image = row ? graph->images[location->module] : NULL;

	if (!image || !image->ops->address_of(image, location, address))
		return 0;
	return node_covering(graph, location->module, *address - back);
}

static uint32_t *known_location(struct graph *graph, uint32_t node)
{
	if (node >= graph->locations.count)
		array_resize(&graph->locations, graph->nodes.count);
	return &graph->locations.items[node];
}

uint32_t graph_node_at(struct graph *graph, uint32_t location)
{
	uint64_t address;
	uint32_t node = node_near(graph, location, 0, &address);

	if (!node || graph_node(graph, node)->address != address)
		return 0;
	if (!graph->recording->locations.items[location].flags)
		*known_location(graph, node) = location;
	return node;
}

uint32_t graph_call_before(struct graph *graph, uint32_t location)
{
	uint64_t address;
	uint32_t number = node_near(graph, location, 1, &address);
	const struct node *node = graph_node(graph, number);

	return number && node->instruction.flow == FLOW_CALL &&
			       node->address + node->instruction.length == address
		       ? number
		       : 0;
}

uint32_t graph_target(struct graph *graph, uint32_t node)
{
	uint64_t target = graph_instruction(graph, node)->target;
	uint32_t edge = graph_node(graph, node)->first_out;

	if (!(graph_instruction(graph, node)->traits & TRAIT_DIRECT))
		return 0;
	if (!graph->edges.items[edge].to) {
		uint32_t module = graph_routine(graph, node).module;
		uint32_t to = node_covering(graph, module, target);

		if (to && graph_node(graph, to)->address == target)
			admit_waiting(graph, module, to);
	}
	return graph->edges.items[edge].to;
}

static uint32_t find_location(struct graph *graph, uint32_t node, uint16_t flags)
{
	uint32_t module = graph_routine(graph, node).module;
	struct image *image = graph->images[module];
	struct location location = { .module = module };

	if (!image->ops->location_of(image, graph_node(graph, node)->address, &location))
		return 0;
	location.module = module;
	location.flags = flags;
	return table_intern(&graph->recording->locations, location);
}

uint32_t graph_location(struct graph *graph, uint32_t node, uint16_t flags)
{
	if (flags)
		return find_location(graph, node, flags);

	uint32_t *known = known_location(graph, node);

	return *known = *known ?: find_location(graph, node, 0);
}
