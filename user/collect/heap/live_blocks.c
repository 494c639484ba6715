#include "collect/heap/live_blocks.h"

#include <glib.h>

static inline struct live_block *slot_for(const struct live_blocks *blocks, uint64_t address)
{
	uint64_t at = live_blocks_home(blocks, address);

	while (blocks->slots[at].address && blocks->slots[at].address != address)
		at = (at + 1) & blocks->mask;
	return &blocks->slots[at];
}

static void grow(struct live_blocks *blocks)
{
	struct live_blocks old = *blocks;
	uint64_t size = old.slots ? 2 * (old.mask + 1) : 256;

	blocks->slots = g_new0(struct live_block, size);
	blocks->mask = size - 1;
	for (uint64_t at = 0; old.slots && at <= old.mask; at++)
		if (old.slots[at].address)
			*slot_for(blocks, old.slots[at].address) = old.slots[at];
	g_free(old.slots);
}

struct live_block live_blocks_put(struct live_blocks *blocks, struct live_block block)
{
	if (G_UNLIKELY(blocks->used >= blocks->mask / 2))
		grow(blocks);

	struct live_block *slot = slot_for(blocks, block.address), replaced = *slot;

	blocks->used += !replaced.address;
	*slot = block;
	return replaced;
}

struct live_block live_blocks_take(struct live_blocks *blocks, uint64_t address)
{
	if (!blocks->used)
		return (struct live_block){ 0 };

	struct live_block *slots = blocks->slots;
	uint64_t mask = blocks->mask, gap = slot_for(blocks, address) - slots;
	struct live_block taken = slots[gap];

	if (!taken.address)
		return taken;
	/* Whatever was pushed past the gap moves back into it, so that no search stops short. */
	for (uint64_t at = (gap + 1) & mask; slots[at].address; at = (at + 1) & mask) {
		uint64_t home = live_blocks_home(blocks, slots[at].address);

		if (((at - home) & mask) >= ((at - gap) & mask)) {
			slots[gap] = slots[at];
			gap = at;
		}
	}
	slots[gap].address = 0;
	blocks->used--;
	return taken;
}

void live_blocks_free(struct live_blocks *blocks)
{
	g_free(blocks->slots);
	*blocks = (struct live_blocks){ 0 };
}
