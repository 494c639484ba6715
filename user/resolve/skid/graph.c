#include "resolve/skid/graph.h"

#include <stddef.h>

#include "base/sort.h"

enum { LARGEST_BODY = 4 << 20, MOST_NODES = INT32_MAX };

#define BODY_KEY offsetof(struct graph_body, size)

void graph_init(struct graph *graph, struct recording *recording, struct image *const *images)
{
	*graph = (struct graph){ .recording = recording,
				 .images = images,
				 .decoders = { decoder_new(false), decoder_new(true) },
				 .arrivals = g_new0(struct multimap, recording->modules.count) };
	array_resize(&graph->flags, NODE_BLOCK);
	array_resize(&graph->body_of_block, 1);
	array_resize(&graph->bodies, 1);
	array_resize(&graph->functions, 1);
}

void graph_free(struct graph *graph)
{
	for (uint32_t module = 0; module < graph->recording->modules.count; module++)
		multimap_free(&graph->arrivals[module]);
	g_free(graph->arrivals);
	decoder_free(graph->decoders[0]);
	decoder_free(graph->decoders[1]);
	array_free(&graph->jumps);
	array_free(&graph->exits);
	table_free(&graph->landings);
	array_free(&graph->landmarks);
	array_free(&graph->flags);
	array_free(&graph->body_of_block);
	table_free(&graph->bodies);
	array_free(&graph->functions);
	multimap_free(&graph->departures);
	table_free(&graph->links);
	array_free(&graph->sources);
}

static uint32_t find_body(struct graph *graph, uint32_t module, uint64_t address)
{
	struct graph_body key = { .address = address, .module = module };

	return table_find_key(&graph->bodies, &key, BODY_KEY);
}

static void add_body(struct graph *graph, uint32_t module, const struct code_range *range)
{
	struct graph_body body = { .address = range->address,
				   .module = module,
				   .size = range->size,
				   .function = graph->functions.count,
				   .is_entry = range->is_entry };

	if (find_body(graph, module, range->address) != TABLE_ABSENT)
		return;
	if (range->size && range->size <= LARGEST_BODY &&
	    graph->body_of_block.count < MOST_NODES / NODE_BLOCK)
		body.first_node = graph->body_of_block.count * NODE_BLOCK;
	for (uint64_t at = 0; body.first_node && at < body.size + LONGEST_INSTRUCTION;
	     at += NODE_BLOCK)
		array_push(&graph->body_of_block, graph->bodies.count);
	array_push(&graph->bodies, body);
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct code_range *)a)->address,
		       ((const struct code_range *)b)->address);
}

static void add_function(struct graph *graph, uint32_t module, const struct code_range *range)
{
	struct graph_function function = { .module = module, .first_body = graph->bodies.count };
	struct code_range parts[MOST_PARTS_OF_FUNCTION];
	unsigned count = image_parts(graph->images[module], range, parts);

	qsort(parts, count, sizeof(*parts), by_address);
	for (unsigned i = 0; i < count; i++)
		add_body(graph, module, &parts[i]);
	function.end_body = graph->bodies.count;
	array_resize(&graph->flags, (size_t)graph->body_of_block.count * NODE_BLOCK);
	array_push(&graph->functions, function);
	graph_sweep(graph, array_last(&graph->functions));
}

/* Where an address's flags are, or 0. Its function is added and swept if it is new. */
static uint32_t position_of(struct graph *graph, uint32_t module, uint64_t address)
{
	const struct graph_body *last = &graph->bodies.items[graph->last_body];
	struct image *image = graph->images[module];
	struct code_range range;

	if (last->module == module && address - last->address < last->size)
		return graph_position_in(last, address);
	if (!image->ops->range_at(image, address, &range))
		return 0;
	if (find_body(graph, module, range.address) == TABLE_ABSENT)
		add_function(graph, module, &range);
	graph->last_body = find_body(graph, module, range.address);
	return graph_position_in(&graph->bodies.items[graph->last_body], address);
}

static uint32_t position_before(struct graph *graph, const struct location *location, unsigned back)
{
	struct image *image = graph->images[location->module];
	uint64_t address;

	if (!image || !image->ops->address_of(image, location, &address))
		return 0;
	return position_of(graph, location->module, address - back);
}

uint32_t graph_node_of(struct graph *graph, const struct location *location)
{
	return graph_existing(graph, position_before(graph, location, 0));
}

uint32_t graph_node_at(struct graph *graph, uint32_t location)
{
	return graph_node_of(graph, &graph->recording->locations.items[location]);
}

uint32_t graph_call_before(struct graph *graph, uint32_t location)
{
	uint32_t last_byte =
		position_before(graph, &graph->recording->locations.items[location], 1);
	uint32_t node = last_byte ? graph_neighbour(graph, last_byte + 1, -1) : 0;

	return graph_flags(graph, node) & NODE_CALLS &&
			       node + graph_instruction(graph, node).length == last_byte + 1
		       ? node
		       : 0;
}

uint32_t graph_target(struct graph *graph, uint32_t node)
{
	struct instruction branch = graph_instruction(graph, node);
	uint32_t module = graph_body_of(graph, node)->module;

	if (!(branch.traits & TRAIT_DIRECT))
		return 0;

	uint32_t known = find_body(graph, module, branch.target);
	uint32_t position = known == TABLE_ABSENT
				    ? position_of(graph, module, branch.target)
				    : graph_position_in(&graph->bodies.items[known], branch.target);

	return graph_existing(graph, position);
}

static struct multimap *arrivals_of(const struct graph *graph, uint32_t node)
{
	return &graph->arrivals[graph_body_of(graph, node)->module];
}

void graph_link(struct graph *graph, uint32_t from, uint32_t entry)
{
	uint64_t pair = (uint64_t)from << 32 | entry;
	uint32_t known = graph->links.count;

	if (table_intern(&graph->links, pair) < known)
		return;
	multimap_add(&graph->departures, from, entry);
	multimap_add(arrivals_of(graph, entry), graph_address(graph, entry), from);
}

const node_list *graph_sources(struct graph *graph, uint32_t node, uint32_t most)
{
	node_list *sources = &graph->sources;
	struct multimap *arrivals = arrivals_of(graph, node);

	sources->count = 0;
	if (graph_flags(graph, node) & NODE_JUMPED_TO) {
		struct graph_function function = graph_function_of(graph, node);
		const uint64_t *jumps = graph->jumps.items + function.first_jump;

		for (uint32_t i = count_up_to(jumps, function.end_jump - function.first_jump,
					      sizeof(*jumps), (uint64_t)node << 32 | UINT32_MAX);
		     i-- && jumps[i] >> 32 == node && sources->count < most;)
			array_push(sources, (uint32_t)jumps[i]);
	}
	if (graph_flags(graph, node) & NODE_FALLEN_TO)
		return sources;
	for_each_link(link, arrivals, graph_address(graph, node)) {
		if (sources->count == most)
			break;
		array_push(sources, multimap_number(arrivals, link));
	}
	return sources;
}

/* Code with no visible way in is padding, or is entered from elsewhere or by an indirect jump. */
static bool is_orphan(struct graph *graph, uint32_t node)
{
	return !(graph_flags(graph, node) & (NODE_FALLEN_TO | NODE_JUMPED_TO | NODE_ENTRY)) &&
	       !graph_call_above(graph, node) &&
	       !(graph_instruction(graph, node).traits & TRAIT_PADDING) &&
	       !multimap_first_link(arrivals_of(graph, node), graph_address(graph, node));
}

bool graph_is_landing(struct graph *graph, uint32_t node, uint32_t *table)
{
	*table = 0;
	if (!(graph_flags(graph, node) & NODE_IN_TABLE))
		return is_orphan(graph, node);

	uint32_t row = table_find_key(&graph->landings, &node, sizeof(node));

	g_assert(row != TABLE_ABSENT);
	*table = graph->landings.items[row].table;
	return true;
}

bool graph_locate(const struct graph *graph, uint32_t node, uint16_t flags,
		  struct location *location)
{
	uint32_t module = graph_body_of(graph, node)->module;
	struct image *image = graph->images[module];

	*location = (struct location){ .module = module, .flags = flags };
	return image->ops->location_of(image, graph_address(graph, node), location);
}
