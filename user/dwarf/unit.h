/* The functions of one compilation unit and what was inlined into them, read on demand. */
#pragma once

#include "dwarf/split.h"

/* A function, or a call that was inlined into it. */
struct unit_inlining {
	Dwarf_Die die;
	struct unit_inlining *caller; /* NULL for the function itself */
	uint32_t call_file, call_line;
};

struct debug_unit;

/* `split` is NULL unless the entry is that unit's. Functions below `lowest_code` were discarded. */
struct debug_unit *debug_unit_open(const Dwarf_Die *die, const struct split_unit *split,
				   uint64_t lowest_code);
void debug_unit_close(struct debug_unit *unit);

/* The innermost inlining at an address, or NULL. Either answer holds up to *end. */
struct unit_inlining *debug_unit_find(struct debug_unit *unit, uint64_t address, uint64_t *end);

/* Adds the code of an entry that is not in a split unit. */
void die_add_ranges(Dwarf_Die *die, struct ranges *ranges, uint64_t value);
