/*
 * Flat views of stacks: each function's self and total, and one function's callers and callees.
 * A sample counts once in a row however often recursion brings it there, so none exceeds the whole.
 */
#pragma once

#include "profile/stacks.h"

struct share {
	uint32_t function;
	uint32_t file, line; /* of the call */
	uint32_t inlined; /* the call was */
	struct total self, total;
};

/* Heaviest total first. */
typedef ARRAY(struct share) share_list;

share_list shares_of_functions(const struct weighed_stacks *weighed);
/* `self` is what fell in the called function itself. */
share_list shares_of_callers(const struct weighed_stacks *weighed, uint32_t function);
share_list shares_of_callees(const struct weighed_stacks *weighed, uint32_t function);
