/* Kernel code spells out addresses, and any one of them would undo the kernel's randomisation. */
#pragma once

#include <stddef.h>
#include <stdint.h>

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
