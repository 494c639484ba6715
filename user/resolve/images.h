/* Opens the image of each kind of module. */
#pragma once

#include "resolve/jit/jit.h"
#include "resolve/module_file.h"

/*
 * NULL if nothing is known of the module's code. *reason then says why; otherwise it is the one
 * for an address that the image cannot name. Several threads may call this at once.
 */
struct image *image_open(const struct image_context *context, const jit_images *jit,
			 uint32_t module, enum reason *reason);
