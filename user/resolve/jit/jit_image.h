/*
 * The image of one process's JIT code. A location's version counts back from the newest code at
 * its address. Code whose addresses were ever another's gets a tag above them in the image.
 */
#pragma once

#include "resolve/image.h"
#include "resolve/jit/catalogue.h"
#include "resolve/jit/runtime.h"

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

/* As jit_name has it, for a row of the catalogue. */
const char *jit_image_module_path(struct jit_image *jit, uint32_t row);
/* Makes that code count as a module's, so that it adds up with what was compiled ahead of time. */
void jit_image_set_module(struct jit_image *jit, uint32_t row, uint32_t module);
