/* Copies of a process's generated code, in the form of a SIDE_MEMORY. */
#pragma once

#include "base/array.h"
#include "reduce/record.h"
#include "system/host.h"

/* As it is now; NULL if it cannot be read. */
GBytes *memory_copy_code(const struct host *host);

/* .NET keeps its code in this file. Held open, it can be read after the process has ended. */
#define DOTNET_SHARED_CODE "/memfd:doublemapper"

/* A zeroed one is empty. */
struct shared_code {
	int fd; /* open while there are views */
	ARRAY(struct code_view) views;
	GBytes *copy; /* once settled */
	uint64_t copied;
};

/* Takes note of an executable mapping of that file. */
void shared_code_add(struct shared_code *code, const struct host *host, const struct record *map);
/* Lets go of the file. */
void shared_code_settle(struct shared_code *code, bool wants_copy);
void shared_code_free(struct shared_code *code);
