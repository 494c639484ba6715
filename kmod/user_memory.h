/* SPDX-License-Identifier: GPL-2.0 */
/* Reading the current task's memory from an NMI, where a fault costs more than a whole sample. */
#ifndef SEP_USER_MEMORY_H
#define SEP_USER_MEMORY_H

#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#define SEP_TABLE_BITS 9

/* Amid a switch of tasks it may not be, or this CPU may no longer hear of changes to it. */
static __always_inline bool sep_user_memory_is_current(void)
{
	struct mm_struct *mm = current->mm;

	return mm && read_cr3_pa() == __pa(mm->pgd) &&
	       cpumask_test_cpu(smp_processor_id(), mm_cpumask(mm));
}

/*
 * How many of the @most bytes at @address can be read without a fault; at least to the end of the
 * page, unless that is absent. The memory must be current: no page table is freed while a CPU that
 * uses it has interrupts off.
 */
static __always_inline size_t sep_present_bytes(unsigned long address, size_t most)
{
	const u64 *entry = (u64 *)current->mm->pgd;
	unsigned int shift = PGDIR_SHIFT;
	size_t bytes;

	if (address >= TASK_SIZE_MAX)
		return 0;
	/* Its tables hold the host's addresses. */
	if (cpu_feature_enabled(X86_FEATURE_XENPV))
		return most;
	for (;; shift -= SEP_TABLE_BITS) {
		u64 value;

		entry += address >> shift & GENMASK(SEP_TABLE_BITS - 1, 0);
		value = READ_ONCE(*entry);
		if (!(value & _PAGE_PRESENT))
			return 0;
		if (shift == PAGE_SHIFT || value & _PAGE_PSE)
			break;
		entry = __va(value & PTE_PFN_MASK);
	}
	bytes = BIT(shift) - (address & (BIT(shift) - 1));
	while (bytes < most && shift == PAGE_SHIFT && offset_in_page(++entry) &&
	       READ_ONCE(*entry) & _PAGE_PRESENT)
		bytes += PAGE_SIZE;
	return min(bytes, most);
}

/* While it is open, unsafe_get_user() may read user memory, and fails where a page is absent. */
static __always_inline bool sep_user_window_open(const u64 __user *start, unsigned int words)
{
	pagefault_disable();
	if (likely(user_access_begin(start, words * sizeof(*start))))
		return true;
	pagefault_enable();
	return false;
}

static __always_inline void sep_user_window_close(void)
{
	user_access_end();
	pagefault_enable();
}

#endif
