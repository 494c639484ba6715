/* Fills in the graph's flags, branches, exits and landings, by going once through a function. */
#include "base/sort.h"
#include "resolve/skid/graph.h"

static void mark_entry(struct graph *graph, uint32_t node)
{
	graph->flags.items[node] |= NODE_ENTRY;
	for (; node; node = graph_neighbour(graph, node, 1)) {
		graph->flags.items[node] |= NODE_BARE_STACK;
		if (graph_instruction(graph, node).traits & TRAIT_MOVES_STACK)
			break;
	}
}

static void sweep_body(struct graph *graph, struct graph_body *body)
{
	struct image *image = graph->images[body->module];
	uint32_t first = graph->landmarks.count;

	if (body->first_node)
		body->bytes = image->ops->bytes(image, body->address, body->size);
	if (!body->bytes)
		return;
	decoder_sweep(graph->decoders[image->is_32_bit], body->bytes, body->size, body->address,
		      graph->flags.items + body->first_node, NODE_EXISTS | NODE_FALLEN_TO,
		      &graph->landmarks);
	for (uint32_t i = first; i < graph->landmarks.count; i++)
		graph->landmarks.items[i].offset += body->first_node;
	graph->flags.items[body->first_node] = NODE_EXISTS;
	if (body->is_entry)
		mark_entry(graph, body->first_node);
}

/* The node at an address within a function, or 0. */
static uint32_t find_within(const struct graph *graph, const struct graph_function *function,
			    uint64_t address)
{
	uint32_t position = 0;

	for (uint32_t i = function->first_body; i < function->end_body && !position; i++)
		position = graph_position_in(&graph->bodies.items[i], address);
	return graph_existing(graph, position);
}

/* Returns whether the branch stays in its function. */
static bool link_direct(struct graph *graph, const struct graph_function *function, uint32_t from,
			uint64_t target)
{
	uint32_t to = find_within(graph, function, target);

	if (to) {
		graph->flags.items[to] |= NODE_JUMPED_TO;
		array_push(&graph->jumps, (uint64_t)to << 32 | from);
	} else {
		multimap_add(&graph->arrivals[function->module], target, from);
	}
	return to;
}

/* Returns whether there are indirect jumps. */
static bool link_branches(struct graph *graph, const struct graph_function *function)
{
	static const uint8_t flags_of[FLOW_STOP + 1] = {
		[FLOW_CALL] = NODE_CALLS, [FLOW_RETURN] = NODE_BARE_STACK
	};
	bool has_indirect = false;

	for_each(landmark, &graph->landmarks) {
		const struct instruction *instruction = &landmark->instruction;
		struct exit exit = { .node = landmark->offset,
				     .flow = instruction->flow,
				     .is_indirect_jump =
					     instruction_is_indirect(instruction, FLOW_JUMP) };
		bool leaves = exit.flow == FLOW_RETURN || exit.is_indirect_jump;

		graph->flags.items[exit.node] |= flags_of[exit.flow];
		graph->flags.items[exit.node + instruction->length] &=
			~(instruction_falls_through(instruction) ? 0 : NODE_FALLEN_TO);
		if (instruction->traits & TRAIT_DIRECT)
			leaves = !link_direct(graph, function, exit.node, instruction->target) &&
				 exit.flow != FLOW_CALL;
		if (leaves)
			array_push(&graph->exits, exit);
		has_indirect |= exit.is_indirect_jump;
	}
	return has_indirect;
}

/*
 * Jump tables. Rather than follow each compiler's idiom, this tries every address that a function
 * names as a table, of addresses or of distances from the table, and believes the entries for as
 * long as they point at the function's own instructions.
 */
enum { MOST_ENTRIES = 4096, SHARED_TABLE = 0, LOOK_BACK = 12 };

struct tables {
	struct graph *graph;
	const struct graph_function *function;
	struct image *image;
	ARRAY(uint64_t) addresses; /* sorted; a table's number is its position plus one */
	ARRAY(bool) believed;
};

static bool may_name_table(const struct instruction *instruction)
{
	return instruction->traits & TRAIT_REFERS &&
	       instruction->traits & (TRAIT_INDEXED | TRAIT_ADDRESS_ONLY);
}

static void find_addresses(struct tables *tables)
{
	uint32_t kept = 0;

	for_each(landmark, &tables->graph->landmarks)
		if (may_name_table(&landmark->instruction))
			array_push(&tables->addresses, landmark->instruction.target);
	array_sort_by_first(&tables->addresses);
	for_each(address, &tables->addresses)
		if (!kept || tables->addresses.items[kept - 1] != *address)
			tables->addresses.items[kept++] = *address;
	tables->addresses.count = MIN(kept, UINT16_MAX);
}

static void mark_landing(struct tables *tables, uint32_t node, uint16_t table)
{
	struct landing landing = { .node = node, .table = table };
	uint32_t row = table_intern_key(&tables->graph->landings, &landing, sizeof(node));

	if (tables->graph->landings.items[row].table != table)
		tables->graph->landings.items[row].table = SHARED_TABLE;
	tables->graph->flags.items[node] |= NODE_IN_TABLE;
}

/* Returns whether any entry made sense. A table ends where the next named thing begins. */
static bool read_table(struct tables *tables, uint32_t index, unsigned width, bool relative)
{
	uint64_t start = tables->addresses.items[index], at = start;
	uint64_t end = start + MOST_ENTRIES * width;

	if (index + 1 < tables->addresses.count)
		end = MIN(end, tables->addresses.items[index + 1]);
	for (; at + width <= end; at += width) {
		const uint8_t *bytes = tables->image->ops->bytes(tables->image, at, width);
		uint64_t entry = 0;

		if (!bytes)
			break;
		memcpy(&entry, bytes, width);

		uint32_t node = find_within(tables->graph, tables->function,
					    relative ? start + (int32_t)entry : entry);

		if (!node)
			break;
		mark_landing(tables, node, index + 1);
	}
	return at != start;
}

/* The table that the instructions just before an indirect jump name. */
static uint16_t table_of_jump(const struct tables *tables, uint32_t node)
{
	for (unsigned step = 0; node && step < LOOK_BACK; step++) {
		struct instruction instruction = graph_instruction(tables->graph, node);
		uint32_t table = array_count_up_to(&tables->addresses, instruction.target);

		if (may_name_table(&instruction) && table &&
		    tables->addresses.items[table - 1] == instruction.target &&
		    tables->believed.items[table - 1])
			return table;
		node = graph_straight_above(tables->graph, node);
	}
	return SHARED_TABLE;
}

static void find_jump_tables(struct graph *graph, const struct graph_function *function)
{
	struct exit *exits = graph->exits.items;
	struct tables tables = { .graph = graph,
				 .function = function,
				 .image = graph->images[function->module] };

	find_addresses(&tables);
	for (uint32_t i = 0; i < tables.addresses.count; i++) {
		uint32_t label = find_within(graph, function, tables.addresses.items[i]);

		if (label && !(graph_flags(graph, label) & NODE_ENTRY))
			mark_landing(&tables, label, SHARED_TABLE);
		array_push(&tables.believed,
			   read_table(&tables, i, tables.image->is_32_bit ? 4 : 8, false) ||
				   read_table(&tables, i, 4, true));
	}
	for (uint32_t i = function->first_exit; i < function->end_exit; i++)
		if (exits[i].is_indirect_jump)
			exits[i].table = table_of_jump(&tables, exits[i].node);
	array_free(&tables.addresses);
	array_free(&tables.believed);
}

/* Padding that nothing reaches is no way to what follows it. Returns where it ends. */
static uint32_t cut_off_padding(struct graph *graph, uint32_t node)
{
	uint8_t *flags = graph->flags.items;

	while ((flags[node] & ~NODE_BARE_STACK) == NODE_EXISTS) {
		struct instruction filler = graph_instruction(graph, node);

		if (!(filler.traits & TRAIT_PADDING))
			break;
		node += filler.length;
		flags[node] &= ~NODE_FALLEN_TO;
	}
	return node;
}

/* Each int3 of a run is a landmark too, and must not start another walk along the run. */
static void cut_off_all_padding(struct graph *graph)
{
	uint32_t reached = 0;

	for_each(landmark, &graph->landmarks) {
		const struct instruction *last = &landmark->instruction;

		if (landmark->offset >= reached && !instruction_falls_through(last) &&
		    last->flow != FLOW_CALL)
			reached = cut_off_padding(graph, landmark->offset + last->length);
	}
}

void graph_sweep(struct graph *graph, struct graph_function *function)
{
	graph->landmarks.count = 0;
	for (uint32_t i = function->first_body; i < function->end_body; i++)
		sweep_body(graph, &graph->bodies.items[i]);
	function->first_jump = graph->jumps.count;
	function->first_exit = graph->exits.count;

	bool has_indirect = link_branches(graph, function);

	function->end_jump = graph->jumps.count;
	function->end_exit = graph->exits.count;
	if (function->end_jump > function->first_jump)
		sort_by_first(graph->jumps.items + function->first_jump,
			      function->end_jump - function->first_jump, sizeof(uint64_t));
	if (has_indirect)
		find_jump_tables(graph, function);
	cut_off_all_padding(graph);
}
