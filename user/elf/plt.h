/* The stubs and table slots through which code calls other libraries, and ifuncs. */
#pragma once

#include "elf/file.h"
#include "elf/symbol_table.h"

/* What lies among the stubs and leads to no one function, such as the way to the lazy binder. */
#define PLT_NAME ".plt"

bool plt_is_stub_section(const char *name);

/*
 * Adds "name@plt" for each stub to `stubs`, and "name@got" for each slot to `slots`, and makes
 * both searchable. `ifuncs` names the stubs whose relocations give only a resolver's address,
 * and `functions` the slots that lead within the file. The names are kept in `texts`.
 */
void plt_read(struct elf_file *file, const struct symbol_table *functions,
	      const struct symbol_table *ifuncs, GStringChunk *texts, struct symbol_table *stubs,
	      struct symbol_table *slots);
