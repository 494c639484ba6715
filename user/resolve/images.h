/* Opens the image of each kind of module. */
#pragma once

#include "resolve/image.h"
#include "resolve/jit/jit.h"
#include "resolve/reason.h"
#include "resolve/resolve.h"

/* What the images of one recording share. It must outlive them. */
struct image_source {
	const struct recording *recording;
	const struct resolve_options *options;
	uint64_t began; /* in nanoseconds since 1970; 0 if unknown */
	struct running_kernel *kernel;
	jit_images jit;
};

void image_source_init(struct image_source *source, const struct recording *recording,
		       const struct resolve_options *options);
void image_source_free(struct image_source *source);

/*
 * NULL if nothing is known of the module's code. *reason is then the reason; otherwise, the reason
 * for an address that the image cannot name. Several threads may call this at once.
 */
struct image *image_open(const struct image_source *source, uint32_t module, enum reason *reason);
