/* Makes room for a jump at the start of an x86-64 function, by moving its first instructions. */
#pragma once

#include "elf/file.h"
#include "formats/heap_protocol.h"

/* False, with a cause that completes "it cannot be patched, because ...", if that is unsafe. */
bool detour_plan(struct elf_file *file, uint64_t address, uint64_t size, struct detour *detour,
		 GError **error);

/* Whether the function does nothing but jump to `target`. */
bool function_only_jumps(struct elf_file *file, uint64_t address, uint64_t *target);
