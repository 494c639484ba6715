/* What a module's row keeps of its file, to tell it later from any other. */
#pragma once

#include "elf/file.h"
#include "store/tables.h"

/*
 * Fills all but the kind, the path and the build id. `file` is the same file as `fd`, or NULL if
 * that is not ELF.
 */
void fingerprint_take(struct module *module, int fd, struct elf_file *file);

/* For a module with a build id, which patchelf and its like keep when they move the code. */
bool fingerprint_has_layout(const struct module *module, const struct elf_file *file);

/* For a module without one. `cp -p` and reproducible builds give other contents the same time. */
bool fingerprint_has_contents(const struct module *module, const char *path, int fd);
