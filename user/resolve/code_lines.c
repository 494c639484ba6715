#include "resolve/code_lines.h"

#include "base/sort.h"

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
