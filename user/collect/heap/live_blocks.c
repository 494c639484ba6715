#include "collect/heap/live_blocks.h"

#include <sys/mman.h>

/* A small table is kept half empty, for speed. A large one is 56 to 78% full. */
enum { FIRST_SLOTS = 256, MANY_SLOTS = 1 << 16, RETURNED_AT_ONCE = 1 << 20 };

#define UNCOMMON UINT32_MAX

static inline uint64_t slot_after(const struct live_blocks *blocks, uint64_t at)
{
	return at + 1 == blocks->size ? 0 : at + 1;
}

static inline uint64_t distance(const struct live_blocks *blocks, uint64_t from, uint64_t to)
{
	return to - from + (to < from ? blocks->size : 0);
}

static inline struct block_slot *slot_for(const struct live_blocks *blocks, uint64_t address)
{
	uint64_t at = live_blocks_home(blocks, address);

	while (blocks->slots[at].address && blocks->slots[at].address != address)
		at = slot_after(blocks, at);
	return &blocks->slots[at];
}

/* Slots keep their order, so the old pages can be given back as fast as new ones are touched. */
static void grow(struct live_blocks *blocks)
{
	struct live_blocks old = *blocks;

	blocks->size = old.size < MANY_SLOTS ? MAX(2 * old.size, FIRST_SLOTS) : old.size * 1.4;
	blocks->most = blocks->size * (blocks->size < MANY_SLOTS ? 0.5 : 0.78);
	blocks->slots = g_new0(struct block_slot, blocks->size);
	for (uint64_t at = 0; at < old.size; at++) {
		char *reached = (char *)&old.slots[at];

		if (old.slots[at].address)
			*slot_for(blocks, old.slots[at].address) = old.slots[at];
		if (!((uintptr_t)reached % RETURNED_AT_ONCE) &&
		    reached - (char *)old.slots >= RETURNED_AT_ONCE)
			madvise(reached - RETURNED_AT_ONCE, RETURNED_AT_ONCE, MADV_DONTNEED);
	}
	g_free(old.slots);
}

static void keep_uncommon(struct live_blocks *blocks, const struct live_block *block)
{
	if (!blocks->uncommon)
		blocks->uncommon = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_hash_table_insert(blocks->uncommon, GSIZE_TO_POINTER(block->address),
			    g_memdup2(block, sizeof(*block)));
}

/* The slot must then be emptied or filled anew. */
static inline struct live_block unpack(struct live_blocks *blocks, struct block_slot slot)
{
	if (G_LIKELY(slot.bytes != UNCOMMON))
		return (struct live_block){ slot.address, slot.bytes, 1, slot.site };

	void *key = GSIZE_TO_POINTER(slot.address);
	struct live_block block = *(struct live_block *)g_hash_table_lookup(blocks->uncommon, key);

	g_hash_table_remove(blocks->uncommon, key);
	return block;
}

struct live_block live_blocks_put(struct live_blocks *blocks, struct live_block block)
{
	if (G_UNLIKELY(blocks->used >= blocks->most))
		grow(blocks);

	struct block_slot *slot = slot_for(blocks, block.address);
	struct live_block replaced =
		slot->address ? unpack(blocks, *slot) : (struct live_block){ 0 };
	bool is_common = block.count == 1 && block.bytes < UNCOMMON;

	blocks->used += !replaced.address;
	*slot = (struct block_slot){ block.address, is_common ? block.bytes : UNCOMMON,
				     block.site };
	if (!is_common)
		keep_uncommon(blocks, &block);
	return replaced;
}

struct live_block live_blocks_take(struct live_blocks *blocks, uint64_t address)
{
	if (!blocks->used)
		return (struct live_block){ 0 };

	struct block_slot *slots = blocks->slots;
	uint64_t gap = slot_for(blocks, address) - slots;

	if (!slots[gap].address)
		return (struct live_block){ 0 };

	struct live_block taken = unpack(blocks, slots[gap]);

	/* Whatever was pushed past the gap moves back into it, so that no search stops short. */
	for (uint64_t at = slot_after(blocks, gap); slots[at].address;
	     at = slot_after(blocks, at)) {
		uint64_t home = live_blocks_home(blocks, slots[at].address);

		if (distance(blocks, home, at) >= distance(blocks, gap, at)) {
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
	g_clear_pointer(&blocks->uncommon, g_hash_table_unref);
	*blocks = (struct live_blocks){ 0 };
}
