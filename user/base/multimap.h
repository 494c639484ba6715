/* A list of numbers for each key, the latest first. A zeroed multimap is empty. */
#pragma once

#include "base/table.h"

struct multimap_head {
	uint64_t key, first_link;
};

struct multimap_link {
	uint32_t number, next;
};

struct multimap {
	TABLE(struct multimap_head) heads;
	ARRAY(struct multimap_link) links; /* row 0 ends every list */
};

/* Puts `number` first in the key's list. */
void multimap_add(struct multimap *multimap, uint64_t key, uint32_t number);
/* 0 if the key has no numbers. */
uint32_t multimap_first_link(struct multimap *multimap, uint64_t key);
void multimap_free(struct multimap *multimap);

/* The body may add to the multimap. */
#define for_each_link(link, multimap, key)                             \
	for (uint32_t link = multimap_first_link(multimap, key); link; \
	     link = (multimap)->links.items[link].next)

static inline uint32_t multimap_number(const struct multimap *multimap, uint32_t link)
{
	return multimap->links.items[link].number;
}
