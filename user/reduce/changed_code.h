/*
 * Code that is not what its mapping's record says. A huge-page loader puts a file's own code in
 * anonymous memory, and the kernel announces neither mremap nor a write to code. Both show when a
 * running process's memory is compared with the file.
 */
#pragma once

#include "reduce/state.h"

/* space_map, but a file keeps what anonymous memory over it still has of its code. */
void changed_code_map(struct reducer *reducer, struct space *space, const struct record *record,
		      struct mapping mapping);

/* Corrects the mappings around a sample's address. Only needed if the space is `watched`. */
void changed_code_check(struct reducer *reducer, struct program *program,
			const struct record *sample);
