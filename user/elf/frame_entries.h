/* The entries of an .eh_frame, whose meaning is left to libdw. */
#pragma once

#include <libelf.h>

#include "base/cursor.h"

/* A function's entry; or, with no size, one that several share. */
struct frame_entry {
	uint64_t start, size;
	struct cursor program;
};

/* Visits those of a table that lies at `address`. Returns false if any could not be read. */
bool frame_entries_visit(const unsigned char ident[EI_NIDENT], Elf_Data *table, uint64_t address,
			 void (*visit)(void *context, const struct frame_entry *entry),
			 void *context);
