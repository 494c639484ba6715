/*
 * Jump tables. Rather than follow each compiler's idiom, this tries every address that a function
 * names as a table, of addresses or of distances from the table, and believes the entries for as
 * long as they point at the function's own instructions.
 */
#include "resolve/skid_graph.h"

enum { MOST_ENTRIES = 4096, SHARED_TABLE = 0, LOOK_BACK = 12 };

struct tables {
	struct graph *graph;
	const struct routine *routine;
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

	for (uint32_t node = tables->routine->first_node; node < tables->routine->end_node; node++)
		if (may_name_table(graph_instruction(tables->graph, node)))
			array_push(&tables->addresses,
				   graph_instruction(tables->graph, node)->target);
	array_sort(&tables->addresses, compare_numbers);
	for_each(address, &tables->addresses)
		if (!kept || tables->addresses.items[kept - 1] != *address)
			tables->addresses.items[kept++] = *address;
	tables->addresses.count = MIN(kept, UINT16_MAX);
}

static void mark_landing(struct graph *graph, uint32_t number, uint16_t table)
{
	struct node *node = graph_node(graph, number);

	node->table = node->flags & NODE_LANDING && node->table != table ? SHARED_TABLE : table;
	node->flags |= NODE_LANDING;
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

		uint32_t node = graph_find_within(tables->graph, tables->routine,
						  relative ? start + (int32_t)entry : entry);

		if (!node)
			break;
		mark_landing(tables->graph, node, index + 1);
	}
	return at != start;
}

/* The table that the instructions just before an indirect jump name. */
static uint16_t table_of_jump(const struct tables *tables, uint32_t node)
{
	for (unsigned step = 0; node && step < LOOK_BACK; step++) {
		const struct instruction *instruction = graph_instruction(tables->graph, node);
		const uint64_t *found = NULL;

		if (may_name_table(instruction))
			found = bsearch(&instruction->target, tables->addresses.items,
					tables->addresses.count, sizeof(uint64_t), compare_numbers);
		if (found && tables->believed.items[found - tables->addresses.items])
			return found - tables->addresses.items + 1;
		node = graph_is_straight(tables->graph, node) ? node - 1 : 0;
	}
	return SHARED_TABLE;
}

void graph_read_jump_tables(struct graph *graph, const struct routine *routine)
{
	struct tables tables = { graph, routine, graph->images[routine->module] };

	find_addresses(&tables);
	for (uint32_t i = 0; i < tables.addresses.count; i++) {
		uint32_t label = graph_find_within(graph, routine, tables.addresses.items[i]);

		if (label && !(graph_node(graph, label)->flags & NODE_ENTRY))
			mark_landing(graph, label, SHARED_TABLE);
		array_push(&tables.believed,
			   read_table(&tables, i, tables.image->is_32_bit ? 4 : 8, false) ||
				   read_table(&tables, i, 4, true));
	}
	for (uint32_t node = routine->first_node; node < routine->end_node; node++)
		if (instruction_is_indirect(graph_instruction(graph, node), FLOW_JUMP) &&
		    !(graph_node(graph, node)->flags & NODE_LANDING))
			graph_node(graph, node)->table = table_of_jump(&tables, node);
	array_free(&tables.addresses);
	array_free(&tables.believed);
}
