#pragma once

#include "collect/jit/host.h"

/* A copy of a process's generated code, as SIDE_MEMORY has it; NULL if it cannot be read. */
GBytes *memory_copy_code(const struct host *host);
