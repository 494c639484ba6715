#include "resolve/image.h"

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
