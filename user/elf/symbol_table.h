/* Symbols by address, whatever they were read from. A zeroed table is empty. */
#pragma once

#include "base/ranges.h"

/* Of several names for one address, the one whose bits make the highest number is shown. */
enum {
	SYMBOL_GLOBAL = 1 << 0, /* rather than weak */
	SYMBOL_EXPORTED = 1 << 1,
	SYMBOL_CURRENT = 1 << 2, /* not an old version, kept for old programs */
	SYMBOL_DIRECT = 1 << 3, /* not an ifunc, whose address is that of its resolver */
	SYMBOL_TYPED = 1 << 4, /* not a bare label */
};

struct symbol {
	uint64_t address, size;
	const char *name; /* not copied */
	uint32_t source; /* the same for the local symbols of one source file; else 0 */
	uint32_t traits;
};

/* The source of all Go code, where `main.cold` is a function and no part of `main`. */
#define GO_SOURCE UINT32_MAX

struct symbol_table {
	ARRAY(struct symbol) symbols;
	struct ranges ranges;
	ARRAY(struct cold_part) cold_parts;
	ARRAY(struct entry_and_part) cold_parts_by_entry;
};

static inline void symbol_table_add(struct symbol_table *table, struct symbol symbol)
{
	array_push(&table->symbols, symbol);
}

/* Makes them searchable: sorts, ties cold parts to their functions, and keeps the best aliases. */
void symbol_table_sort(struct symbol_table *table);
void symbol_table_free(struct symbol_table *table);

/* The innermost symbol whose size covers the address, or NULL. */
const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address);

/* The other parts of the function with a part at `address`, the entry first. Returns how many. */
unsigned symbol_table_related(const struct symbol_table *table, uint64_t address,
			      const struct symbol **related, unsigned most);
