/* Where the data that an instruction touched lies: in a program's image, or in some mapping. */
#pragma once

#include "reduce/tasks.h"

/* The addresses that a module's loadable segments span. */
struct image_span {
	uint64_t start, size; /* size 0 if it is no ELF file */
	bool known;
};

struct reducer;

/* The row of `locations`; 0 for the kernel's data, whose addresses are not kept. */
uint32_t data_locate(struct reducer *reducer, struct program *program, uint64_t address);
