/*
 * The image of one process's JIT code. A location's version counts back from the newest code at
 * its address. Code whose addresses were ever another's gets a tag above them in the image.
 */
#pragma once

#include "resolve/jit/runtime.h"

struct jit_body {
	const struct announcement *code;
	struct jit_name name;
	const char *symbol;
	uint32_t module; /* that it counts as, to add up with precompiled code; or 0 */
	bool has_tag, has_lines;
	uint64_t tag; /* in place; 0 if its addresses are its own */
	struct code_lines lines;
};

struct jit_image {
	struct image image;
	struct catalogue catalogue;
	struct line_context lines;
	struct jit_body **bodies; /* for each row of the catalogue that has been asked about */
	ARRAY(uint32_t) tagged; /* the row that has each tag, from 1 */
};

/* Add to its catalogue, then seal it. */
struct jit_image *jit_image_new(void);
void jit_image_seal(struct jit_image *jit);

/* The body of a row of the catalogue, whose name is parsed when it is first asked for. */
struct jit_body *jit_image_body(struct jit_image *jit, uint32_t row);
