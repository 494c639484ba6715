/* The encodings that ReadyToRun's tables are made of. */
#pragma once

#include "resolve/dotnet/pdb.h"

/* An integer of one to five bytes. */
int64_t native_number(struct cursor *cursor, bool is_signed);

/* Slot `index` of the offsets at the start of `table`, which are 1 << `scale` bytes each. */
uint32_t native_offset(struct cursor table, unsigned scale, uint64_t index);

/* Places `element` at an element of a sparse array, if it has that one. */
bool native_array_find(struct cursor array, uint32_t index, struct cursor *element);

/*
 * Appends a method's map from native offsets to IL offsets. `section` is the debug section of an
 * image of that major `version`, and `body` the method's first.
 */
void ready_to_run_map(struct cursor section, unsigned version, uint32_t body, il_map *map);
