/* Where each stack went into the kernel, and by which system call, as its kernel frames show. */
#pragma once

#include "profile/hits.h"

/* Set `recording` alone. Each stack is worked out when it is first asked about. */
struct kernel_entries {
	struct recording *recording;
	ARRAY(struct kernel_entry) by_stack;
};

void kernel_entries_free(struct kernel_entries *entries);

bool location_is_in_kernel(const struct recording *recording, uint32_t location);

/* The innermost call of a stack that is not the kernel's; 0 if there is none. */
uint32_t kernel_entries_user_part(struct kernel_entries *entries, uint32_t stack);

/* A string: the hit's system call, "[page fault]", or "[unknown]" for a call with no name; or 0. */
uint32_t kernel_entries_system_call(struct kernel_entries *entries, const struct hit *hit);

/* Why no hit of a named recording can have a system call, and how to record for one; or NULL. */
const char *system_calls_lack(const struct recording *recording);
