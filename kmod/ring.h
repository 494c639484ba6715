/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The writer's side of one CPU's ring; sep/ring.h has the protocol and letters its barriers.
 *
 * Writes never nest: the NMI handler writes while the CPU's state is SEP_RUNNING, and everything
 * else only while it is not. Of the memory that the reader can change, only the tail is ever read.
 */
#ifndef SEP_KMOD_RING_H
#define SEP_KMOD_RING_H

#include <linux/irq_work.h>
#include <linux/mm_types.h>
#include <linux/wait.h>
#include <sep/ring.h>

struct sep_ring {
	u64 head;
	/* Below this head the largest record is known to fit, and no wake-up is due. */
	u64 look_again;
	u64 mask;
	u8 *data;
	struct sep_ring_control *control;
	u32 largest_record;
	struct page **pages;
	struct irq_work wake;
	wait_queue_head_t *readers;
};

/* The caller has filled in control, largest_record and readers. */
int sep_ring_alloc(struct sep_ring *ring, size_t bytes, int node);
void sep_ring_free(struct sep_ring *ring);
/* Maps the data, read-only and twice in a row. */
int sep_ring_map(struct sep_ring *ring, struct vm_area_struct *vma);
/* Whether it is a quarter full. May be asked from any CPU. */
bool sep_ring_wants_reader(const struct sep_ring *ring);
/* Reads the tail again, and wakes the reader if that is due. False if the ring is full. */
bool sep_ring_find_room(struct sep_ring *ring);

static __always_inline bool sep_ring_has_room(const struct sep_ring *ring)
{
	return ring->head < ring->look_again;
}

static __always_inline void *sep_ring_next(const struct sep_ring *ring)
{
	return ring->data + (ring->head & ring->mask);
}

/* Room for one record of up to largest_record bytes, or NULL. */
static inline void *sep_ring_reserve(struct sep_ring *ring)
{
	return sep_ring_has_room(ring) || sep_ring_find_room(ring) ? sep_ring_next(ring) : NULL;
}

static __always_inline void sep_ring_commit(struct sep_ring *ring, u32 size)
{
	u64 head = ring->head + size;

	ring->head = head;
	smp_store_release(&ring->control->head, head); /* B */
}

#endif
