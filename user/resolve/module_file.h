/* Finds the very file that a module was, wherever it is now. No other file is ever returned. */
#pragma once

#include "elf/file.h"
#include "elf/search.h"
#include "resolve/reason.h"

/* What the images of one recording share. It must outlive them. */
struct image_context {
	const struct recording *recording;
	const struct search_paths *search;
	const int *module_files; /* see struct resolve_options */
	bool wants_lines, wants_code;
	struct running_kernel *kernel;
};

/* Of a MODULE_FILE or a MODULE_VDSO. NULL comes with *reason. */
struct elf_file *module_file_find(const struct image_context *context, uint32_t module,
				  enum reason *reason);

/* The contents of a MODULE_FILE that is not ELF. NULL comes with *reason. */
GBytes *module_file_read(const struct image_context *context, uint32_t module, uid_t *author,
			 enum reason *reason);

/* The vmlinux or .ko with the module's build id, or NULL. */
struct elf_file *module_file_find_kernel(const struct image_context *context,
					 const struct module *module);

/* Whether the recording was made on the kernel build that is running. */
bool module_kernel_is_running(const struct image_context *context);
