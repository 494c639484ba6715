/*
 * Files and lines from the line tables alone. They are a tenth of a program's DWARF, and from
 * version 5 on they need no other part, so a view without inlined frames inflates only these.
 */
#pragma once

#include "dwarf/position.h"
#include "elf/file.h"

struct line_index;

/*
 * NULL unless every table that has code can be read by itself. The tables of the `expected`
 * addresses, which are sorted, are kept ready. `file` is not used afterwards.
 */
struct line_index *line_index_open(struct elf_file *file, const uint64_t *expected, uint32_t count);
void line_index_close(struct line_index *index);

/* The innermost position of an address, with no function. Found or not, it holds up to *end. */
bool line_index_find(struct line_index *index, uint64_t address, struct position *position,
		     uint64_t *end);
