/* Strings stored once each and known by number. Number 0 is "", and stands for "unknown". */
#pragma once

#include "base/array.h"

struct pool {
	ARRAY(const char *) texts; /* each stays valid until pool_free */
	GStringChunk *storage;
	GHashTable *numbers;
};

void pool_init(struct pool *pool);
void pool_free(struct pool *pool);

/* NULL gives 0. */
uint32_t pool_intern(struct pool *pool, const char *text);
/* Adds without looking for an earlier copy: for strings read back in their stored order. */
void pool_append(struct pool *pool, const char *text);

static inline const char *pool_text(const struct pool *pool, uint32_t number)
{
	return pool->texts.items[number];
}
