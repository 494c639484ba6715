#pragma once

#include "base/error.h"
#include "collect/plan.h"

/*
 * Whether the dynamic linker will put a library of ours into the command, or into a script's
 * interpreter, and the heap library can then intercept its allocator. If not, the error says why.
 * A program that cannot be found or read passes.
 */
bool preloadable_check(const struct plan *plan, GError **error);
