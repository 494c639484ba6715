/* The blocks that one program has allocated and not freed, by address. A zeroed set is empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct live_block {
	uint64_t address; /* never 0 */
	uint64_t bytes; /* with `count`, what it stands for: more than itself when sampling */
	uint32_t count;
	uint32_t site;
};

struct block_slot {
	uint64_t address;
	uint32_t bytes, site;
};

struct live_blocks {
	struct block_slot *slots;
	uint64_t size, used, most;
	GHashTable *uncommon; /* those that a slot cannot describe: sampled, or of 4 GB */
};

static inline uint64_t live_blocks_home(const struct live_blocks *blocks, uint64_t address)
{
	return (unsigned __int128)(address * 0x9e3779b97f4a7c15) * blocks->size >> 64;
}

/* A large heap's table is far larger than any cache. */
static inline void live_blocks_prefetch(const struct live_blocks *blocks, uint64_t address)
{
	if (blocks->slots)
		__builtin_prefetch(&blocks->slots[live_blocks_home(blocks, address)], 1);
}

/* Returns the block that it replaces, whose address is 0 if there was none. */
struct live_block live_blocks_put(struct live_blocks *blocks, struct live_block block);
/* Removes and returns a block, in the same way. */
struct live_block live_blocks_take(struct live_blocks *blocks, uint64_t address);

void live_blocks_free(struct live_blocks *blocks);
