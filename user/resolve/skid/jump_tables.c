/*
 * Jump tables. Rather than follow each compiler's idiom, this tries every address that a function
 * names as a table, of addresses or of distances from the table, and believes the entries for as
 * long as they point at the function's own instructions.
 */
#include "base/sort.h"
#include "resolve/skid/sweep.h"

enum { MOST_ENTRIES = 4096, SHARED_TABLE = 0, LOOK_BACK = 12 };

struct tables {
	struct sweeper *sweeper;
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

	for_each(landmark, &tables->sweeper->landmarks)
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
	struct region *region = &tables->graph->regions[tables->routine->module];
	struct landing landing = { node, table };
	uint32_t row = table_intern_key(&region->landings, &landing, sizeof(node));

	if (region->landings.items[row].table != table)
		region->landings.items[row].table = SHARED_TABLE;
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

		uint32_t node = graph_find_within(tables->graph, tables->routine,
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
		struct instruction instruction =
			graph_decode(tables->graph, tables->sweeper->decoders, node);
		uint32_t table = array_count_up_to(&tables->addresses, instruction.target);

		if (may_name_table(&instruction) && table &&
		    tables->addresses.items[table - 1] == instruction.target &&
		    tables->believed.items[table - 1])
			return table;
		node = graph_straight_above(tables->graph, node);
	}
	return SHARED_TABLE;
}

void sweep_jump_tables(struct sweeper *sweeper, const struct routine *routine)
{
	struct graph *graph = sweeper->graph;
	struct exit *exits = graph->regions[routine->module].exits.items;
	struct tables tables = { sweeper, graph, routine, graph->images[routine->module] };

	find_addresses(&tables);
	for (uint32_t i = 0; i < tables.addresses.count; i++) {
		uint32_t label = graph_find_within(graph, routine, tables.addresses.items[i]);

		if (label && !(graph_flags(graph, label) & NODE_ENTRY))
			mark_landing(&tables, label, SHARED_TABLE);
		array_push(&tables.believed,
			   read_table(&tables, i, tables.image->is_32_bit ? 4 : 8, false) ||
				   read_table(&tables, i, 4, true));
	}
	for (uint32_t i = routine->first_exit; i < routine->end_exit; i++)
		if (exits[i].is_indirect_jump)
			exits[i].table = table_of_jump(&tables, exits[i].node);
	array_free(&tables.addresses);
	array_free(&tables.believed);
}
