#include "elf/symbol_table.h"

#include <string.h>

#include "base/sort.h"
#include "elf/demangle.h"

/* The cold parts of further static functions of one name stay apart from them. */
enum { MOST_NAMESAKES = 1000 };

struct cold_part {
	uint64_t address, hot_address;
	uint32_t source;
	uint32_t next_namesake; /* its position plus one */
	int likeness; /* of the best hot part so far; negative where that is a tie */
};

struct entry_and_part {
	uint64_t entry, part;
};

/* A cold part is a local symbol, so its function is in the same source file, or else not local. */
static void offer_hot_part(struct cold_part *cold, const struct symbol *hot)
{
	int likeness = !hot->source ? 2 : hot->source == cold->source ? 3 : 1;

	if (likeness > abs(cold->likeness)) {
		cold->likeness = likeness;
		cold->hot_address = hot->address;
	} else if (likeness == cold->likeness && hot->address != cold->hot_address) {
		cold->likeness = -likeness;
	}
}

static GHashTable *list_cold_parts(struct symbol_table *table)
{
	GHashTable *by_hot_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each(symbol, &table->symbols) {
		size_t length = symbol_hot_length(symbol->name);

		if (!length || symbol->source == GO_SOURCE)
			continue;

		char *name = g_strndup(symbol->name, length);
		uint32_t namesake = GPOINTER_TO_UINT(g_hash_table_lookup(by_hot_name, name));

		array_push(&table->cold_parts, (struct cold_part){ .address = symbol->address,
								   .source = symbol->source,
								   .next_namesake = namesake });
		g_hash_table_insert(by_hot_name, name, GUINT_TO_POINTER(table->cold_parts.count));
	}
	return by_hot_name;
}

static void tie_cold_parts(struct symbol_table *table)
{
	g_autoptr(GHashTable) by_hot_name = list_cold_parts(table);
	struct cold_part *parts = table->cold_parts.items;
	uint32_t tied = 0;

	if (!parts)
		return;
	for_each(symbol, &table->symbols) {
		uint32_t n = GPOINTER_TO_UINT(g_hash_table_lookup(by_hot_name, symbol->name));

		for (unsigned tried = 0; n && tried < MOST_NAMESAKES;
		     n = parts[n - 1].next_namesake, tried++)
			offer_hot_part(&parts[n - 1], symbol);
	}
	for_each(part, &table->cold_parts)
		if (part->likeness > 0 && part->hot_address != part->address)
			parts[tied++] = *part;
	table->cold_parts.count = tied;
	for_each(part, &table->cold_parts)
		array_push(&table->cold_parts_by_entry,
			   (struct entry_and_part){ part->hot_address, part->address });
	array_sort_by_first(&table->cold_parts_by_entry);
}

/* Programs call write() and malloc(), not __write() or __libc_malloc(). */
static bool is_better_alias(const struct symbol *a, const struct symbol *b)
{
	int order = COMPARE(!!a->size, !!b->size);

	/* Most often it is the same symbol, from the other table. */
	if (!order && a->traits == b->traits && !strcmp(a->name, b->name))
		return false;
	order = order ?: COMPARE(a->traits & ~SYMBOL_GLOBAL, b->traits & ~SYMBOL_GLOBAL);
	order = order ?: COMPARE(strspn(b->name, "_"), strspn(a->name, "_"));
	order = order ?: COMPARE(a->traits, b->traits);
	order = order ?: COMPARE(strcspn(b->name, "@"), strcspn(a->name, "@"));
	return (order ?: strcmp(b->name, a->name)) > 0;
}

void symbol_table_sort(struct symbol_table *table)
{
	struct symbol *kept = NULL;

	array_sort_by_first(&table->symbols);
	array_free(&table->cold_parts);
	array_free(&table->cold_parts_by_entry);
	tie_cold_parts(table);
	for_each(symbol, &table->symbols) {
		if (!kept || kept->address != symbol->address) {
			kept = kept ? kept + 1 : table->symbols.items;
			*kept = *symbol;
		} else if (symbol->size && kept->size && symbol->size != kept->size) {
			/* Not true aliases: the longer one must not lose its end. */
			*kept = symbol->size > kept->size ? *symbol : *kept;
		} else if (is_better_alias(symbol, kept)) {
			*kept = *symbol;
		}
	}
	table->symbols.count = kept ? kept + 1 - table->symbols.items : 0;

	table->ranges.list.count = 0;
	array_reserve(&table->ranges.list, table->symbols.count);
	for_each(symbol, &table->symbols)
		ranges_add(&table->ranges, symbol->address, symbol->address + symbol->size,
			   symbol - table->symbols.items);
	ranges_sort(&table->ranges);
}

void symbol_table_free(struct symbol_table *table)
{
	array_free(&table->symbols);
	array_free(&table->cold_parts);
	array_free(&table->cold_parts_by_entry);
	ranges_free(&table->ranges);
}

const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address)
{
	const struct range *range = ranges_find(&table->ranges, address);

	return range ? &table->symbols.items[range->value] : NULL;
}

unsigned symbol_table_related(const struct symbol_table *table, uint64_t address,
			      const struct symbol **related, unsigned most)
{
	uint32_t before = array_count_up_to(&table->cold_parts, address);
	uint64_t entry = address;
	unsigned count = 0;

	if (before && table->cold_parts.items[before - 1].address == address) {
		entry = table->cold_parts.items[before - 1].hot_address;
		if (most && (related[count] = symbol_table_at(table, entry)))
			count++;
	}

	const struct entry_and_part *parts = table->cold_parts_by_entry.items;

	for (uint32_t i = array_count_up_to(&table->cold_parts_by_entry, entry);
	     i-- > 0 && parts[i].entry == entry && count < most;)
		if (parts[i].part != address &&
		    (related[count] = symbol_table_at(table, parts[i].part)))
			count++;
	return count;
}
