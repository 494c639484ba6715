/* The entries of an .eh_frame, which tell where functions begin and end even in a stripped file. */
#pragma once

#include "base/cursor.h"
#include "base/ranges.h"
#include "elf/file.h"

/* A function's entry; or, with no size, one that several share. */
struct frame_entry {
	uint64_t start, size;
	struct cursor program;
};

/* Visits those of a table that lies at `address`. Returns false if any could not be read. */
bool frame_entries_visit(const unsigned char ident[EI_NIDENT], Elf_Data *table, uint64_t address,
			 void (*visit)(void *context, const struct frame_entry *entry),
			 void *context);

/* Fills `bounds` with the range of each of a file's functions, and sorts it. */
void frame_bounds_read(struct elf_file *file, struct ranges *bounds);
