/*
 * The image of the kernel, of one of its modules, or of a BPF program or trampoline. Addresses are
 * offsets, as in locations. Symbols and text come from the running kernel if it is the recorded
 * one, and otherwise from a file with the recorded build id, as lines always do.
 */
#pragma once

#include "resolve/image.h"
#include "resolve/module_file.h"

/* As image_open. */
struct image *kernel_image_open(const struct image_context *context, const struct module *module,
				enum reason *reason);
