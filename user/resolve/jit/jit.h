/* Names for code that was compiled while the program ran. */
#pragma once

#include "elf/search.h"
#include "resolve/image.h"

/* The images of a recording's MODULE_JIT rows. A zeroed set is empty. */
typedef ARRAY(struct jit_image *) jit_images;

/*
 * Reads the side files of a recording that has no names yet. It comes before all other naming,
 * since it may add modules and locations, and rewrite the samples.
 */
bool jit_images_read(jit_images *images, struct recording *recording,
		     const struct search_paths *search, GError **error);

/* Hands a module's image over to the caller; NULL if nothing was announced. */
struct image *jit_images_take(const jit_images *images, uint32_t module,
			      const struct search_paths *search);

/* The root of a .NET process in which an assembly is at its path, or -1. It stays its owner's. */
int jit_root_of(const struct recording *recording, const struct module *module);

void jit_images_close(jit_images *images);
