/*
 * Recognises the functions that are only a language's way of saying malloc, such as an operator
 * new that is linked into the program. An allocation belongs to their caller.
 */
#pragma once

#include "reduce/reducer.h"

/* A zeroed one knows nothing yet. */
struct allocators {
	ARRAY(struct allocator_code) code;
	ARRAY(bool) searched; /* for each module */
};

bool allocators_contain(struct allocators *allocators, const struct reducer *reducer,
			const struct location *location);
void allocators_free(struct allocators *allocators);
