/*
 * Copies of the kernel's symbols in the user's cache, as offsets. Listing them is otherwise most of
 * the cost of naming a small recording.
 */
#pragma once

#include "elf/symbol_table.h"

bool symbol_cache_has(const char *key);

/* Adds the symbols to the table, and returns the memory that holds their names; NULL if absent. */
void *symbol_cache_load(const char *key, struct symbol_table *table);

/* Addresses and sizes must fit 32 bits. Failure is silent: the next reader lists them again. */
void symbol_cache_store(const char *key, const struct symbol_table *table);
