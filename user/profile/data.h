/* What samples of memory accesses say about the data. */
#pragma once

#include "profile/keys.h"

enum { CACHE_LINE = 64 };

/* By enum memory_level; NULL for an unknown one. */
const char *memory_level_name(unsigned level);

/*
 * The text of KEY_VARIABLE, KEY_MAPPING, KEY_CACHELINE or KEY_LEVEL for a row of `details`, or
 * NULL. `distinction` keeps apart those with the same text. The caller frees it.
 */
char *data_key_text(const struct recording *recording, enum key key, uint32_t detail,
		    uint32_t *distinction);

bool has_memory_accesses(const struct recording *recording);
