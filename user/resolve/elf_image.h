/* The image of an ELF file, with its debug files. Addresses are as nm prints them. */
#pragma once

#include "resolve/image.h"
#include "resolve/module_file.h"

/*
 * Takes `file`, which is NULL if the binary is gone. Its debug file alone still names addresses,
 * but has no code and knows no offsets. Returns NULL if there is neither.
 */
struct image *elf_image_open(const struct image_context *context, const struct module *module,
			     struct elf_file *file);

/* The address of a symbol, whatever its type. */
bool elf_image_symbol_address(struct image *image, const char *name, uint64_t *address);
