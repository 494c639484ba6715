/* Where the running kernel keeps the members of its structures, from its BTF. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kernel_member {
	const char *structure, *name;
	uint32_t offset; /* the result, in bytes */
};

/* False unless every one was found. */
bool kernel_members_find(struct kernel_member *members, size_t count);
