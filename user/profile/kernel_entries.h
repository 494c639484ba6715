/* Where each stack went into the kernel, and by which system call, as its kernel frames show. */
#pragma once

#include "profile/frames.h"

/* Set `run`. Each stack is worked out when it is first asked about. */
struct kernel_entries {
	struct run *run;
	ARRAY(struct kernel_entry) by_stack;
	struct table_index calls; /* of the recording's */
};

bool location_is_in_kernel(const struct recording *recording, uint32_t location);

/* The innermost call of a stack that is not the kernel's; 0 if there is none. */
uint32_t kernel_entries_user_part(struct kernel_entries *entries, uint32_t stack);

/* One of the run's `system_calls`: a name, "[page fault]" or "[unknown]". 0 outside any. */
uint32_t kernel_entries_system_call(struct kernel_entries *entries, const struct hit *hit);

/* Whether any stack has a kernel frame with a name. */
bool has_kernel_names(const struct recording *recording);

void kernel_entries_free(struct kernel_entries *entries);
