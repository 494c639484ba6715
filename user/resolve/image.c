#include "resolve/image.h"

#include "base/sort.h"
#include "elf/demangle.h"

unsigned image_parts(struct image *image, const struct code_range *range,
		     struct code_range parts[MOST_PARTS_OF_FUNCTION])
{
	parts[0] = *range;
	if (!image->ops->related_ranges)
		return 1;
	return 1 + image->ops->related_ranges(image, range, parts + 1, MOST_PARTS_OF_FUNCTION - 1);
}

bool range_of_symbol(const struct symbol *symbol, struct code_range *range)
{
	if (symbol)
		*range = (struct code_range){ .address = symbol->address,
					      .size = symbol->size,
					      .symbol = symbol->name,
					      .is_entry = !symbol->name ||
							  !symbol_hot_length(symbol->name) };
	return symbol;
}

unsigned ranges_related_in(const struct symbol_table *table, const struct code_range *range,
			   struct code_range *related, unsigned most)
{
	const struct symbol *symbols[MOST_PARTS_OF_FUNCTION];

	g_assert(most <= MOST_PARTS_OF_FUNCTION);

	unsigned count = symbol_table_related(table, range->address, symbols, most);

	for (unsigned i = 0; i < count; i++)
		range_of_symbol(symbols[i], &related[i]);
	return count;
}

void code_lines_add(struct code_lines *table, uint32_t offset, const struct position *positions,
		    uint32_t depth)
{
	if (table->ranges.count && array_last(&table->ranges)->offset > offset)
		return;
	if (table->ranges.count && array_last(&table->ranges)->offset == offset)
		table->ranges.count--;
	array_push(&table->ranges, (struct line_range){ offset, table->positions.count, depth });
	for (uint32_t i = 0; i < depth; i++)
		array_push(&table->positions, positions[i]);
}

unsigned code_lines_find(const struct code_lines *table, uint64_t start, uint64_t address,
			 struct position found[MOST_INLINE_DEPTH], uint64_t *end)
{
	if (!table->ranges.items)
		return 0;

	uint32_t next = array_count_up_to(&table->ranges, address - start);
	struct line_range range = next ? table->ranges.items[next - 1] : (struct line_range){ 0 };

	if (next < table->ranges.count)
		*end = MIN(*end, start + table->ranges.items[next].offset);
	for (uint32_t i = 0; i < range.depth; i++)
		found[i] = table->positions.items[range.first + i];
	return range.depth;
}

void code_lines_free(struct code_lines *table)
{
	array_free(&table->ranges);
	array_free(&table->positions);
}

const char *keep_text(struct pool *strings, const char *text, size_t size)
{
	g_autofree char *copy = g_strndup(text, size);

	return copy && *copy ? pool_text(strings, pool_intern(strings, copy)) : NULL;
}
