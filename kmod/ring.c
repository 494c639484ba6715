// SPDX-License-Identifier: GPL-2.0
#include <linux/log2.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "ring.h"

/* A ring too large for the machine is an error for the caller, not work for the OOM killer. */
#define RING_GFP (SEP_GFP_MAPPED | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

static u64 capacity(const struct sep_ring *ring)
{
	return ring->mask + 1;
}

static size_t page_total(const struct sep_ring *ring)
{
	return capacity(ring) >> PAGE_SHIFT;
}

static void wake_readers(struct irq_work *work)
{
	wake_up_interruptible(container_of(work, struct sep_ring, wake)->readers);
}

int sep_ring_alloc(struct sep_ring *ring, size_t bytes, int node)
{
	size_t count = bytes >> PAGE_SHIFT;

	if (WARN_ON_ONCE(!is_power_of_2(bytes) || bytes / 4 < ring->largest_record))
		return -EINVAL;
	ring->mask = bytes - 1;
	init_irq_work(&ring->wake, wake_readers);
	ring->pages = kvcalloc(2 * count, sizeof(*ring->pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!ring->pages)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		ring->pages[i] = alloc_pages_node(node, RING_GFP, 0);
		if (!ring->pages[i])
			goto fail;
		ring->pages[count + i] = ring->pages[i];
	}
	ring->data = vmap(ring->pages, 2 * count, VM_MAP, PAGE_KERNEL);
	if (ring->data)
		return 0;
fail:
	sep_ring_free(ring);
	return -ENOMEM;
}

void sep_ring_free(struct sep_ring *ring)
{
	if (!ring->pages)
		return;
	irq_work_sync(&ring->wake);
	vunmap(ring->data);
	for (size_t i = 0; i < page_total(ring) && ring->pages[i]; i++)
		__free_page(ring->pages[i]);
	kvfree(ring->pages);
	ring->pages = NULL;
	ring->data = NULL;
}

int sep_ring_map(struct sep_ring *ring, struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_WRITE)
		return -EACCES;
	vm_flags_clear(vma, VM_MAYWRITE);
	return vm_map_pages_zero(vma, ring->pages, 2 * page_total(ring));
}

/* A tail that is ahead of the head, or too far behind it, makes the ring look full. */
static u64 bytes_used(const struct sep_ring *ring)
{
	u64 tail = smp_load_acquire(&ring->control->tail); /* A */

	return min(READ_ONCE(ring->head) - tail, capacity(ring));
}

bool sep_ring_wants_reader(const struct sep_ring *ring)
{
	return bytes_used(ring) >= capacity(ring) / 4;
}

bool sep_ring_find_room(struct sep_ring *ring)
{
	u64 used = bytes_used(ring);
	u64 room = capacity(ring) - used;

	if (room <= ring->largest_record)
		return false;
	if (used >= capacity(ring) / 4)
		irq_work_queue(&ring->wake);
	ring->look_again = ring->head + min(room - ring->largest_record, capacity(ring) / 8);
	return true;
}
