/* Names one module's locations. Each module fills tables of its own, so that many can at once. */
#pragma once

#include "resolve/image.h"
#include "resolve/reason.h"

struct naming {
	/* Only its strings and names are used. Modules are numbered as in the real recording. */
	struct recording *own;
	struct image *image; /* NULL if the code is unknown */
	uint32_t module; /* of the code in hand: the image's own, unless its range says otherwise */
	uint32_t own_module;
	bool lines;
	enum reason reason; /* the reason that a place without a name is given */

	TABLE(struct known_text) texts;
	TABLE(struct known_body) bodies;
	GHashTable *entries; /* the address at which each symbol was first met */
};

void naming_begin(struct naming *naming, struct image *image, uint32_t module, bool lines,
		  enum reason reason);
/* Frees all but `own`. */
void naming_end(struct naming *naming);

/* Adds a place for an address, named by the byte `back` before it, and returns its row. */
uint32_t naming_add_place(struct naming *naming, uint64_t address, unsigned back);
/* The same for data. Its body is the variable. */
uint32_t naming_add_variable(struct naming *naming, uint64_t address);
/* The same for an offset that no address is known for. */
uint32_t naming_add_bare_place(struct naming *naming, uint64_t offset);

/* The body of an range, added if it is new. */
uint32_t naming_body(struct naming *naming, const struct code_range *range);

/* The innermost scope of an address in a function, which holds up to *end. */
uint32_t naming_scope(struct naming *naming, uint32_t function, uint64_t address, uint64_t *end);

enum { MOST_PARTS_OF_FUNCTION = 16 };

/* An range and the others of its function. Returns how many. */
unsigned image_parts(struct image *image, const struct code_range *range,
		     struct code_range parts[MOST_PARTS_OF_FUNCTION]);
