/*
 * One unit's line table, DWARF 2 to 5 (DWARF 5, section 6.2). It is decoded here because libdw
 * (0.188) cannot give the right answer:
 * - it withholds the files' MD5, which is what proves that a source file is the one that was built;
 * - it sorts the rows of all sequences together, so those of functions that the linker discarded,
 *   which begin at 0 and can reach into real code, would lend that code their lines.
 * It also decodes and sorts every row of a unit just to name one of its files.
 */
#pragma once

#include "base/ranges.h"
#include "dwarf/sections.h"

struct source_name {
	char *path;
	char *md5; /* in hex, or NULL */
};

struct line_table;

/*
 * `directory` is the unit's, or NULL. Sequences that begin below `lowest_code` are those of
 * discarded functions. A damaged table is an empty one. The view must outlive the table.
 */
struct line_table *line_table_open(const struct debug_view *view, uint64_t offset,
				   const char *directory, uint64_t lowest_code);
void line_table_close(struct line_table *table);

/* The file with a number, as in DW_AT_call_file. Its path is NULL if there is none. */
struct source_name line_table_file(struct line_table *table, uint64_t number);

/* Sets the file and line of an address, if it has any. Either answer holds up to *end. */
void line_table_find(struct line_table *table, uint64_t address, struct source_name *file,
		     uint32_t *line, uint64_t *end);
