/* Where the running kernel and its modules lie. A zeroed map knows nothing yet. */
#pragma once

#include "reduce/reducer.h"

struct kernel_map {
	GHashTable *modules; /* the lines of /proc/modules that the reducer has been given */
};

/* Makes a RECORD_MAP cover the kernel's image, with offsets from `text`. */
void kernel_map_place_text(struct record *record, uint64_t text);
/* That record for the running kernel. False if its address is hidden from this user. */
bool kernel_map_find_text(struct record *record);

/* Tells the reducer of modules that have come or gone since the last call. */
void kernel_map_describe_modules(struct kernel_map *map, struct reducer *reducer, uint64_t time);
void kernel_map_free(struct kernel_map *map);
