/* A list of numbers for each key, the latest first. A zeroed set is empty. */
#pragma once

#include "base/table.h"

struct fan {
	uint64_t key, first_link;
};

struct fan_link {
	uint32_t number, next;
};

struct fans {
	TABLE(struct fan) heads;
	ARRAY(struct fan_link) links; /* row 0 ends every list */
};

void fans_add(struct fans *fans, uint64_t key, uint32_t number);
uint32_t fans_first_link(struct fans *fans, uint64_t key);
void fans_free(struct fans *fans);

/* The body may add to the set. */
#define for_each_link(link, fans, key)                         \
	for (uint32_t link = fans_first_link(fans, key); link; \
	     link = (fans)->links.items[link].next)

static inline uint32_t fans_number(const struct fans *fans, uint32_t link)
{
	return fans->links.items[link].number;
}
