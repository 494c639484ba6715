// SPDX-License-Identifier: GPL-2.0
#include <linux/capability.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/poll.h>
#include <linux/vmalloc.h>

#include "collection.h"
#include "compat.h"
#include "cpu.h"
#include "device.h"

static int device_open(struct inode *inode, struct file *file)
{
	/* Whatever the node's mode: samples show kernel addresses and other users' work. */
	if (!perfmon_capable())
		return -EACCES;
	file->private_data = sep_collection_create();
	return file->private_data ? 0 : -ENOMEM;
}

static int device_release(struct inode *inode, struct file *file)
{
	sep_collection_destroy(file->private_data);
	return 0;
}

static int map_controls(const struct sep_collection *collection, struct vm_area_struct *vma)
{
	int error = vma_pages(vma) > nr_cpu_ids ? -EINVAL : 0;

	BUILD_BUG_ON(SEP_CONTROL_BYTES != PAGE_SIZE);
	for (unsigned long i = 0; !error && i < vma_pages(vma); i++)
		error = vm_insert_page(vma, vma->vm_start + i * PAGE_SIZE,
				       vmalloc_to_page(collection->controls + i * PAGE_SIZE));
	return error;
}

static int device_mmap(struct file *file, struct vm_area_struct *vma)
{
	const unsigned long ring_stride = SEP_RING_OFFSET(0) >> PAGE_SHIFT;
	struct sep_collection *collection = file->private_data;
	unsigned long number = vma->vm_pgoff / ring_stride - 1;
	struct sep_cpu *cpu;

	if (!smp_load_acquire(&collection->configured))
		return -ENXIO;
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_flags & VM_EXEC || vma->vm_pgoff % ring_stride)
		return -EINVAL;
	/* A child that inherited a mapping would keep the collection alive, and could read it. */
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP);
	vm_flags_clear(vma, VM_MAYEXEC);
	if (!vma->vm_pgoff)
		return map_controls(collection, vma);
	if (number >= nr_cpu_ids)
		return -ENXIO;
	cpu = smp_load_acquire(&collection->cpus[array_index_nospec(number, nr_cpu_ids)]);
	return cpu ? sep_ring_map(&cpu->ring, vma) : -ENXIO;
}

static __poll_t device_poll(struct file *file, poll_table *table)
{
	struct sep_collection *collection = file->private_data;

	poll_wait(file, &collection->readers, table);
	if (!smp_load_acquire(&collection->configured))
		return 0;
	for (unsigned int number = 0; number < nr_cpu_ids; number++) {
		const struct sep_cpu *cpu = smp_load_acquire(&collection->cpus[number]);

		if (cpu && sep_ring_wants_reader(&cpu->ring))
			return EPOLLIN | EPOLLRDNORM;
	}
	return 0;
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.release = device_release,
	.mmap = device_mmap,
	.poll = device_poll,
};

struct miscdevice sep_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "sep",
	.fops = &operations,
	.mode = 0600,
};

struct sep_collection *sep_collection_of(const struct file *file)
{
	return file->f_op == &operations ? file->private_data : NULL;
}
