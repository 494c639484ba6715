/* The table of functions and lines that Go's runtime needs, and so keeps when it is stripped. */
#pragma once

#include "base/cursor.h"
#include "elf/file.h"
#include "elf/symbol_table.h"

/* How far one of a function's series of values has been read: `value` holds from `from` to `to`. */
struct go_series {
	struct cursor steps;
	uint64_t from, to;
	uint32_t function, value;
};

/* Each cursor begins at one of its parts. It lasts as long as the file. */
struct go_table {
	struct cursor names, units, files, values, functions;
	struct go_series file, line; /* starting anew each time makes naming Go 25% slower */
	uint64_t text;
	uint32_t count; /* of functions; 0 if there is no table of Go 1.18 or later */
};

struct go_table go_table_read(struct elf_file *file);
void go_table_add_functions(const struct go_table *table, struct symbol_table *symbols);

/* The innermost line at an address, and its file or NULL. Lowers *end to where they may change. */
const char *go_table_line(struct go_table *table, uint64_t address, uint32_t *line, uint64_t *end);
