/* Opens the image of each kind of module. */
#pragma once

#include "resolve/jit/jit.h"
#include "resolve/module_file.h"

/*
 * NULL if nothing is known of the module's code. *reason then says why; otherwise it is the one
 * for an address that the image cannot name. Several threads may call this at once.
 */
struct image *image_open(const struct image_context *context, const jit_images *jit,
			 uint32_t module, enum reason *reason);

/* The image of an ELF file, with its debug files. Addresses are as nm prints them. */

/*
 * Takes `file`, which is NULL if the binary is gone. Its debug file alone still names addresses,
 * but has no code and knows no offsets. Returns NULL if there is neither.
 */
struct image *elf_image_open(const struct image_context *context, const struct module *module,
			     struct elf_file *file);

/* The address of a symbol, whatever its type. */
bool elf_image_symbol_address(struct image *image, const char *name, uint64_t *address);

/*
 * The image of the kernel, of one of its modules, or of a BPF program or trampoline. Addresses are
 * offsets, as in locations. Symbols and text come from the running kernel if it is the recorded
 * one, and otherwise from a file with the recorded build id, as lines always do. See image_open.
 */
struct image *kernel_image_open(const struct image_context *context, const struct module *module,
				enum reason *reason);
