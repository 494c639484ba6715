/* Finds the programs that were started under the heap library, and never loaded it themselves. */
#pragma once

#include "base/table.h"
#include "store/recording.h"

struct launched {
	char name[16];
	int64_t awaited;
};

/* A zeroed one is empty. */
typedef TABLE(struct launched) heap_launches;

/* `change` is 1 for a launch, and -1 for its failure or for a program's arrival, in any order. */
void heap_launches_count(heap_launches *launches, const char name[16], int change);

/* Adds a note that names the programs that are still awaited. */
void heap_launches_note(const heap_launches *launches, struct recording *recording);
