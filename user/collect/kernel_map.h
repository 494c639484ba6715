/* Where the running kernel and its modules lie. A zeroed map knows nothing yet. */
#pragma once

#include "reduce/reducer.h"

struct kernel_map {
	GHashTable *modules; /* the lines of /proc/modules that the reducer has been given */
};

/* Tells the reducer of the kernel's own text. False if its address is hidden from this user. */
bool kernel_map_describe_text(struct reducer *reducer);
/* Tells it of modules that have come or gone since the last call. */
void kernel_map_describe_modules(struct kernel_map *map, struct reducer *reducer, uint64_t time);
void kernel_map_free(struct kernel_map *map);
