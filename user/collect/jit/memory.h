/* Copies of a process's generated code, in the form of a SIDE_MEMORY. */
#pragma once

#include "base/array.h"
#include "reduce/record.h"
#include "system/host.h"

/* As it is now; NULL if it cannot be read. */
GBytes *memory_copy_code(const struct host *host);

/*
 * A file in memory that a runtime keeps its code in, as .NET does. Held open, it can be read after
 * the process has ended. A zeroed one is empty.
 */
struct shared_code {
	int fd; /* open while there are views */
	ARRAY(struct code_view) views;
	GBytes *copy; /* once settled */
	uint64_t copied;
};

/* Takes note of an executable mapping of that file. */
void shared_code_add(struct shared_code *code, const struct host *host, const struct record *map,
		     const char *path_prefix);
/* Lets go of the file, after copying what was mapped of it if `wants_copy`. */
void shared_code_settle(struct shared_code *code, bool wants_copy);
void shared_code_free(struct shared_code *code);
