/*
 * One unit's line table, DWARF 2 to 5. This is not left to libdw, which withholds the files' MD5,
 * interleaves the rows of functions that the linker discarded with those of real ones, and must
 * decode and sort every row to name a single file.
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

/* Decodes the rows, which otherwise waits for the first line_table_find. */
void line_table_prepare(struct line_table *table);

/* The code that it describes. */
const struct ranges *line_table_sequences(struct line_table *table);
/* Whether its paths need neither the unit's directory nor .debug_str. */
bool line_table_stands_alone(const struct line_table *table);

/* The file and line of an address. Found or not, the answer holds up to *end. */
bool line_table_find(struct line_table *table, uint64_t address, struct source_name *file,
		     uint32_t *line, uint64_t *end);
