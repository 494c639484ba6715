/* The running kernel: its symbols and its text, as far as it shows them to this user. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "elf/symbol_table.h"

enum { LARGEST_KERNEL_IMAGE = 1 << 27 };

/*
 * How far from _stext an offset may reach. Modules lie at nearly fixed addresses, so their
 * distance from _stext would give its own away.
 */
static inline uint64_t kernel_image_room(uint64_t text)
{
	return MIN(LARGEST_KERNEL_IMAGE, UINT64_C(0xffffffffc0000000) - text);
}

/* Reads nothing until it is asked. Several threads may use one. */
struct running_kernel;
struct running_kernel *running_kernel_new(void);
void running_kernel_free(struct running_kernel *kernel);

/* Of a loaded module, or of the kernel for NULL. In hex; "" if unknown. The caller frees it. */
char *running_kernel_build_id(const char *module);
/* The same in bytes. Returns how many. */
size_t running_kernel_read_build_id(const char *module, uint8_t *id, size_t most);

/* "ext4" for "[ext4]" or ".../ext4.ko.xz". The caller frees it. */
char *kernel_module_name(const char *path);

struct kernel_module {
	uint64_t address; /* 0 if it is hidden */
	uint64_t size; /* counts data that lies elsewhere, so it may overlap the next module */
	const char *name;
};

typedef ARRAY(struct kernel_module) kernel_module_list;

/* Those that are loaded, by ascending address. The caller frees the array. */
kernel_module_list running_kernel_modules(void);

/* Where the kernel's text, or a module's, begins; 0 if that is hidden or it is not loaded. */
uint64_t running_kernel_base(const char *module);

/*
 * Fills an empty table with the functions of a module, or of the kernel for NULL, as offsets from
 * its base. Their names last as long as `kernel`.
 */
void running_kernel_functions(struct running_kernel *kernel, const char *module, uint64_t base,
			      struct symbol_table *functions);

/* The address of the only BPF program or trampoline whose name begins so, or 0. */
uint64_t running_kernel_program(struct running_kernel *kernel, const char *name);

/* False unless /proc/kcore gives all of it. */
bool running_kernel_read(struct running_kernel *kernel, uint64_t address, void *bytes, size_t size);

/* Kernel code spells out addresses, and any one of them would undo the kernel's randomisation. */

/* In a module's concealed code, the kernel's own text seems to begin at this offset. */
enum { KERNEL_SEEN_FROM_MODULE = 1 << 30 };

struct kernel_layout {
	uint64_t kernel; /* the address of _stext */
	uint64_t base, size; /* of the kernel, module or program that the code is part of */
};

/*
 * Rewrites code that lies `offset` from the base, so that it reads as if the base were 0.
 * Addresses that are not in the same module or in the kernel's image become 0.
 */
void kernel_conceal(const struct kernel_layout *layout, uint64_t offset, uint8_t *code,
		    size_t size);
