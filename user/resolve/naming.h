/* Names one module's locations. Each module fills tables of its own, so that many can at once. */
#pragma once

#include "resolve/image.h"

/* The caller sets the first group of members, and leaves the rest zeroed. */
struct naming {
	struct names *names; /* to be filled; modules are numbered as in the recording */
	struct pool *strings; /* of `names` */
	struct image *image; /* NULL if the code is unknown */
	uint32_t own_module;
	bool lines; /* they are wanted */
	enum reason reason; /* for each place that gets no name */

	uint32_t module; /* of the code in hand: `own_module`, unless its range says otherwise */
	TABLE(struct known_text) texts;
	TABLE(struct known_body) bodies;
	TABLE(struct known_entry) entries; /* the address at which each symbol was first met */
};

/* Completes the names, and frees the second group of members. */
void naming_end(struct naming *naming);

/* Adds a place for an address, named by the byte `back` before it, and returns its row. */
uint32_t naming_add_place(struct naming *naming, uint64_t address, unsigned back);
/* The same for data. Its body is the variable. */
uint32_t naming_add_variable(struct naming *naming, uint64_t address);
/* The same for an offset that no address is known for. */
uint32_t naming_add_bare_place(struct naming *naming, uint64_t offset);

/*
 * Keeps what annotation needs of each body whose flag in `wanted` is set, and of its function's
 * other bodies: the bytes, the lines, and the names that the code refers to.
 */
void naming_keep_code(struct naming *naming, const bool *wanted);
