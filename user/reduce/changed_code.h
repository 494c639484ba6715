/*
 * Code that is not what its mapping's record says. A huge-page loader puts a file's own code in
 * anonymous memory, and the kernel announces neither mremap nor a write to code. Both show when a
 * running process's memory is compared with the file.
 */
#pragma once

#include "reduce/modules.h"
#include "reduce/tasks.h"

/* Free it with g_free. */
struct changed_code *changed_code_new(struct module_set *modules);

/* space_map, but a file keeps what anonymous memory over it still has of its code. */
void changed_code_map(struct changed_code *checker, struct space *space,
		      const struct record *record, struct mapping mapping);

/*
 * Corrects the mappings around a sample's address, and adds to the recording's `replaced_code`.
 * Only needed if the space is `watched`.
 */
void changed_code_check(struct changed_code *checker, struct program *program,
			const struct record *sample);
