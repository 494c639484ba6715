/* Names for code that was compiled while the program ran. */
#pragma once

#include "resolve/image.h"

/* The images of a recording's MODULE_JIT rows. A zeroed set is empty. */
typedef ARRAY(struct jit_image *) jit_images;

/*
 * Reads the side files of a recording that has no names yet. It comes before all other naming,
 * since it may add modules and locations, and rewrite the samples.
 */
bool jit_images_open(jit_images *images, struct recording *recording, GError **error);

/* Hands a module's image over to the caller; NULL if nothing was announced. */
struct image *jit_images_take(const jit_images *images, uint32_t module);

void jit_images_close(jit_images *images);
