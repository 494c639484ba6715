/* The image of an ELF file, with its debug files. Addresses are as nm prints them. */
#pragma once

#include "elf/file.h"
#include "resolve/images.h"

/*
 * Takes `file`, which is NULL if the binary is gone. Its debug file alone still names addresses,
 * but has no code and knows no offsets. Returns NULL if there is neither.
 */
struct image *elf_image_open(const struct image_source *source, const struct module *module,
			     struct elf_file *file);

/* The address of a symbol, whatever its type. */
bool elf_image_symbol_address(struct image *image, const char *name, uint64_t *address);

/* For other images that are built on a symbol table. */
struct symbol;
struct symbol_table;
struct code_range range_of_symbol(const struct symbol *symbol);
unsigned ranges_related_in(const struct symbol_table *table, const struct code_range *range,
			   struct code_range *related, unsigned most);
