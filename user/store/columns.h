/*
 * Rows to and from the bytes of a chunk. Each field becomes a column, and each column a plane of
 * bytes for every byte in which its values differ, so that like bytes are compressed together.
 */
#pragma once

#include "base/cursor.h"
#include "store/schema.h"

struct planes {
	ARRAY(uint8_t) bytes;
	ARRAY(uint32_t) ends; /* where each plane ends */
};

/* Replaces what `planes` held. */
void columns_encode(const struct schema *schema, const void *rows, size_t count,
		    struct planes *planes);

/* Fields that the bytes lack are zeroed, and columns that the schema lacks are skipped. */
bool columns_decode(const struct schema *schema, struct cursor bytes, void *rows, size_t count);
