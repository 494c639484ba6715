/* The encodings that ReadyToRun's tables are made of. */
#pragma once

#include "base/cursor.h"

int64_t native_number(struct cursor *cursor, bool is_signed);

/* Slot `index` of the offsets at the start of `table`, which are 1 << `scale` bytes each. */
uint32_t native_offset(struct cursor table, unsigned scale, uint64_t index);

/* Places `element` at an element of a sparse array, if it has that one. */
bool native_array_find(struct cursor array, uint32_t index, struct cursor *element);
