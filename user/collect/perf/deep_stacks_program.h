/* What deep_stacks.bpf.c writes to its ring, and deep_stacks.c reads. */
#pragma once

#include <stdint.h>

enum {
	STACK_PAGE = 4096,
	KERNELS_PAGES = 15, /* the kernel's own copy covers so many, unless one is absent */
	DEEPEST_STACK = 2 << 20,
	STACK_RING_BYTES = 32 << 20,
};

/*
 * A record of this alone announces a sample whose copy the kernel will not finish. Those that
 * follow from its CPU each add a page, up to `end`, unless there is no room or no time for them.
 */
struct stack_part {
	uint64_t time, cpu, sp, ip;
	uint64_t address, end;
};
