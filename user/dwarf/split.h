/*
 * Split DWARF, versions 4 and 5: a skeleton in the binary stands for a unit in a .dwo file or a
 * .dwp package. That unit's addresses stay in the binary, so reading them takes both.
 */
#pragma once

#include "base/ranges.h"
#include "dwarf/sections.h"
#include "elf/search.h"

struct split_unit {
	Dwarf_Die die;
	struct cursor addresses; /* its part of .debug_addr */
	struct cursor range_lists;
	uint64_t base_address;
	uint8_t address_size;
	bool version_5;
};

struct split_files;

/* `beside` lists the binary and its debug file. The view and `search` must outlive the result. */
struct split_files *split_files_new(const struct debug_view *skeletons, uint32_t unit_count,
				    const char *const *beside, const struct search_paths *search);
void split_files_free(struct split_files *files);

bool die_is_skeleton(Dwarf_Die *unit);

/* The unit that has the skeleton's id. It lasts as long as `files`. */
bool split_unit_find(struct split_files *files, Dwarf_Die *skeleton, struct split_unit *unit);

/* Adds the code of one of the unit's entries to `ranges`. */
void split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, struct ranges *ranges,
		       uint64_t value);
