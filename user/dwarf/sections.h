/*
 * The DWARF sections that names and lines need, unpacked in memory. libdw is shown these as a file
 * of their own. Left to itself it would inflate every section, the unneeded ones too, with a slower
 * inflater; and this way it can be shown a single unit of a .dwp, which it cannot read.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/cursor.h"
#include "elf/file.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_LINE,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_LINE_STR,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_ARANGES,
	DEBUG_CU_INDEX,
	DEBUG_SECTIONS
};

/* Whole sections, or one unit's part of each. */
struct debug_view {
	struct cursor parts[DEBUG_SECTIONS];
};

struct debug_sections {
	struct debug_view whole;
	bool damaged;

	uint8_t *memory;
	size_t size;
	uint32_t most_views;
	ARRAY(Dwarf *) opened;
};

/* Reads the plain or the .dwo sections, whichever the file has. It may be closed afterwards. */
struct debug_sections *debug_sections_read(struct elf_file *file, uint32_t most_views);
void debug_sections_free(struct debug_sections *sections);

/* A handle on parts of the sections, which lasts as long as they do; or NULL. */
Dwarf *debug_sections_open(struct debug_sections *sections, const struct debug_view *view);

/* The unit or table at the cursor, after its length. *offset_size becomes 4 or 8. */
struct cursor dwarf_take_unit(struct cursor *section, unsigned *offset_size);

/* A value of 4 or 8 bytes. */
static inline uint64_t cursor_word(struct cursor *cursor, unsigned size)
{
	return size == 8 ? cursor_u64(cursor) : cursor_u32(cursor);
}

/* A cursor at an offset into a section. */
static inline struct cursor debug_view_at(const struct debug_view *view, enum debug_section section,
					  uint64_t offset)
{
	struct cursor cursor = view->parts[section];

	cursor_seek(&cursor, offset);
	return cursor;
}
