/* Tells apart the samples of different code that was at one address at different times. */
#pragma once

#include "resolve/jit/jit_image.h"

/* A return address is named by the byte before it. */
static inline struct tenants location_tenants(struct jit_image *jit,
					      const struct location *location)
{
	return catalogue_tenants(&jit->catalogue,
				 location->offset - !!(location->flags & LOCATION_RETURN));
}

/*
 * Rewrites the recording's samples, but only if some location needs it. `images` has an entry
 * for each module, NULL but for JIT code.
 */
bool jit_split_versions(struct recording *recording, struct jit_image *const *images,
			GError **error);
