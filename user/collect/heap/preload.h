/* Gets the heap library into the command, or says why that cannot be done. */
#pragma once

#include "collect/source.h"

/*
 * Fails unless the dynamic linker will load the library into the command, or into a script's
 * interpreter, and its allocator can then be intercepted. One that cannot be found or read passes.
 */
bool preload_check(const struct plan *plan, GError **error);

/* Adds variables that name the library and the shared `memory` to the command's environment. */
bool preload_arrange(struct collection *collection, int memory, GError **error);
