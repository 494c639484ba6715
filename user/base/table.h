/*
 * An array whose rows are stored once each and known by their position. Rows are compared as
 * bytes, so a key must have no padding and a size that is a multiple of four. A zeroed table is
 * empty, and every array macro works on one: the hash index catches up on the next look-up.
 */
#pragma once

#include <stdbool.h>

#include "base/array.h"

struct table_slot {
	uint32_t hash, row_plus_one;
};

struct table_index {
	struct table_slot *slots;
	uint32_t mask, rows;
	uint32_t skipped; /* of those rows, the ones that have no slot */
};

#define TABLE(type)                       \
	struct {                          \
		type *items;              \
		uint32_t count, capacity; \
		struct table_index index; \
	}

#define TABLE_ABSENT UINT32_MAX

/* The position of the row whose first `key_size` bytes are those of *row, or TABLE_ABSENT. */
#define table_find_key(table, row, key_size)                                                      \
	(table_slot_for(&(table)->index, (table)->items, (table)->count, sizeof(*(table)->items), \
			row, key_size)                                                            \
		 ->row_plus_one -                                                                 \
	 1)

/* For threads that share a table, which has not changed since the last table_find_key. */
#define table_find_shared(table, ...)                                                              \
	(table_probe(&(table)->index, (table)->items, sizeof(*(table)->items), &(__VA_ARGS__),     \
		     sizeof(*(table)->items), table_hash(&(__VA_ARGS__), sizeof(*(table)->items))) \
		 ->row_plus_one -                                                                  \
	 1)

/* As table_find_key, but appends *row if its key is new. What follows the key is the caller's to
 * update. */
#define table_intern_key(table, row, key_size)                                          \
	({                                                                              \
		const __typeof__(*(table)->items) *wanted_ = (row);                     \
		struct table_slot *slot_ =                                              \
			table_slot_for(&(table)->index, (table)->items, (table)->count, \
				       sizeof(*wanted_), wanted_, key_size);            \
		if (!slot_->row_plus_one) {                                             \
			array_push(table, *wanted_);                                    \
			slot_->row_plus_one = (table)->index.rows = (table)->count;     \
		}                                                                       \
		slot_->row_plus_one - 1;                                                \
	})

/* table_intern(&table, (struct row){ ... }): the whole row is the key. */
#define table_intern(table, ...) table_intern_key(table, &(__VA_ARGS__), sizeof(*(table)->items))

/*
 * table_intern_key for a tree, whose key includes the position `parent`. A row that directly
 * follows its parent needs no slot, and in a tree of stacks most do. Nothing else would find such a
 * row.
 */
#define table_intern_child(table, row, key_size, parent)                        \
	({                                                                      \
		uint32_t next_ = (parent) + 1;                                  \
		if (next_ == (table)->count) {                                  \
			(table)->index.skipped += (table)->index.rows == next_; \
			(table)->index.rows += (table)->index.rows == next_;    \
			array_push(table, *(row));                              \
		}                                                               \
		memcmp(&(table)->items[next_], row, key_size)                   \
			? table_intern_key(table, row, key_size)                \
			: next_;                                                \
	})

/* Makes a table_intern of *row that is soon to come quicker. */
#define table_prefetch(table, row)                                                             \
	((table)->index.slots ? __builtin_prefetch((table)->index.slots +                      \
						   (table_hash(row, sizeof(*(table)->items)) & \
						    (table)->index.mask))                      \
			      : (void)0)

/* Call after reordering or removing rows. */
#define table_forget_index(table) \
	(g_free((table)->index.slots), (void)((table)->index = (struct table_index){ 0 }))

#define table_free(table) (table_forget_index(table), array_free(table))

void table_index_rows(struct table_index *index, const void *rows, uint32_t count, size_t row_size,
		      size_t key_size);

static inline uint32_t table_hash(const void *key, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = 0;

		if (size - at >= 8)
			memcpy(&word, (const char *)key + at, 8);
		else
			memcpy(&word, (const char *)key + at, 4);
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return (hash * 0xd6e8feb86659fd93) >> 32;
}

/* Inline, so that a constant key size unrolls the hash and the comparison. */
static inline __attribute__((always_inline)) struct table_slot *
table_probe(const struct table_index *index, const void *rows, size_t row_size, const void *key,
	    size_t key_size, uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct table_slot *slot = &index->slots[at & index->mask];

		if (!slot->row_plus_one ||
		    (slot->hash == hash &&
		     !memcmp((const char *)rows + (slot->row_plus_one - 1) * row_size, key,
			     key_size)))
			return slot;
	}
}

static inline __attribute__((always_inline)) struct table_slot *
table_slot_for(struct table_index *index, const void *rows, uint32_t count, size_t row_size,
	       const void *key, size_t key_size)
{
	if (G_UNLIKELY(index->rows != count || count - index->skipped >= index->mask / 2))
		table_index_rows(index, rows, count, row_size, key_size);

	uint32_t hash = table_hash(key, key_size);
	struct table_slot *slot = table_probe(index, rows, row_size, key, key_size, hash);

	if (!slot->row_plus_one)
		slot->hash = hash;
	return slot;
}
