/* Source lines and inlined frames from DWARF. Only the units and functions asked about are read. */
#pragma once

#include "dwarf/position.h"
#include "elf/file.h"
#include "elf/search.h"

struct debug_info;

/* What has been found wanting so far. */
enum {
	DEBUG_INFO_DAMAGED = 1 << 0,
	DEBUG_INFO_NO_SHARED_FILE = 1 << 1, /* dwz's */
	DEBUG_INFO_NO_SPLIT_UNIT = 1 << 2,
};

/*
 * `file` has the DWARF, and is not used afterwards. `beside` is a NULL-ended list of the paths by
 * which the binary is known. `search` must outlive the result.
 */
struct debug_info *debug_info_open(struct elf_file *file, const char *const *beside,
				   const struct search_paths *search);
void debug_info_close(struct debug_info *info);

/* The positions of an address, innermost first; returns how many. They hold up to *end. */
unsigned debug_info_positions(struct debug_info *info, uint64_t address,
			      struct position positions[MOST_INLINE_DEPTH], uint64_t *end);

/* The DEBUG_INFO_ bits. */
unsigned debug_info_problems(const struct debug_info *info);
