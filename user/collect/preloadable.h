#pragma once

#include "base/error.h"

/*
 * Whether the dynamic linker will put a library of ours into a program, or into a script's
 * interpreter, and the heap library can then intercept its allocator. If not, the error says why.
 * A program that cannot be found or read passes.
 */
bool preloadable_check(const char *command, GError **error);
