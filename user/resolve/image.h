/*
 * The code of one module, whatever it came from: an ELF file, the kernel or a JIT. Naming and
 * skid correction see modules only through this. An image is used by one thread at a time.
 */
#pragma once

#include <sys/types.h>

#include "dwarf/position.h"
#include "elf/symbol_table.h"
#include "resolve/reason.h"
#include "store/recording.h"

/* A range of one function's code. Its strings last as long as the image. */
struct code_range {
	uint64_t address, size;
	/* As the linker or runtime spells it; NULL if only the bounds are known. */
	const char *symbol;
	const char *tier; /* of JIT code */
	bool is_entry; /* calls arrive at `address`; not so for a cold part */

	/* A runtime says outright what a symbol has to be demangled and looked up for. */
	const char *function; /* ready to show; NULL in ELF code, and then so are the rest */
	const char *declared_file;
	uint32_t declared_line;
	uint32_t module; /* that the code counts as part of, if not the image's own */
};

/* The first member of each kind's own structure. */
struct image {
	const struct image_ops *ops;
	bool is_32_bit; /* its code is for the i386 instruction set */
	bool was_served; /* its debug file came from debuginfod */
	uint64_t reasons; /* a bit for each enum reason that explains its missing names or lines */
	enum toolchain toolchain;
	uid_t author; /* who chose the paths of its sources: see resolve/sources.h */
	uint64_t built; /* in nanoseconds since 1970: no later source is its own; 0 if unknown */
	uint64_t tag_bits; /* of its addresses: they only keep code apart, and are not stored */
};

struct image_ops {
	/* Between a location's offset and version, and the image's addresses. */
	bool (*address_of)(struct image *image, const struct location *location, uint64_t *address);
	bool (*location_of)(struct image *image, uint64_t address, struct location *location);

	bool (*range_at)(struct image *image, uint64_t address, struct code_range *range);
	/* The other ranges of the same function, such as its cold part. Returns how many. */
	unsigned (*related_ranges)(struct image *image, const struct code_range *range,
				   struct code_range *related, unsigned most);

	/* Code or read-only data, valid as long as the image; NULL unless all of it is known. */
	const uint8_t *(*bytes)(struct image *image, uint64_t address, uint64_t size);

	/*
	 * The source positions of an address, innermost first; returns how many. They hold up to
	 * *end. Quickest when asked in address order. Their strings last as long as the image.
	 */
	unsigned (*positions)(struct image *image, uint64_t address,
			      struct position positions[MOST_INLINE_DEPTH], uint64_t *end);

	/* The rest, but for `close`, may be NULL. */

	/* Like range_at, for a variable or anything else that code can refer to. */
	bool (*referent_at)(struct image *image, uint64_t address, struct code_range *referent);
	/* Takes out of a copy of its code whatever a recording must not give away. */
	void (*conceal)(struct image *image, uint64_t address, uint8_t *code, uint64_t size);
	/* Whether its file was rewritten while it was open, which voids every answer. */
	bool (*is_stale)(struct image *image);

	void (*close)(struct image *image);
};

enum { MOST_PARTS_OF_FUNCTION = 16 };

/* Fills `parts` with a range and the others of its function. Returns how many. */
unsigned image_parts(struct image *image, const struct code_range *range,
		     struct code_range parts[MOST_PARTS_OF_FUNCTION]);

/* For images that are built on a symbol table. The first is false if `symbol` is NULL. */
bool range_of_symbol(const struct symbol *symbol, struct code_range *range);
unsigned ranges_related_in(const struct symbol_table *table, const struct code_range *range,
			   struct code_range *related, unsigned most);

/* The source positions of one body of code that has no DWARF. */

/* From `offset` up to the next range; a depth of 0 is code that has no line. */
struct line_range {
	uint64_t offset;
	uint32_t first, depth; /* in `positions`, innermost first */
};

struct code_lines {
	ARRAY(struct line_range) ranges;
	ARRAY(struct position) positions;
};

/* Ranges must be added in order. One that begins where the last one does replaces it. */
void code_lines_add(struct code_lines *table, uint32_t offset, const struct position *positions,
		    uint32_t depth);
/*
 * As an image's `positions`, for code that begins at `start`. It lowers *end to the next range.
 */
unsigned code_lines_find(const struct code_lines *table, uint64_t start, uint64_t address,
			 struct position found[MOST_INLINE_DEPTH], uint64_t *end);
void code_lines_free(struct code_lines *table);

/* The pool's copy of some text; NULL if it is empty. */
const char *keep_text(struct pool *strings, const char *text, size_t size);
