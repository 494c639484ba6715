/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Newer kernel interfaces for kernels that lack them, as features.sh or a missing macro shows.
 * Kbuild puts this before every file.
 */
#ifndef SEP_COMPAT_H
#define SEP_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/irq_work.h>
#include <linux/lockdep.h>
#include <linux/mm.h>

#include "features.h"

#ifndef SEP_HAVE_hrtimer_setup /* 6.13 */
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#ifndef SEP_HAVE_timer_delete /* 6.2 */
#define timer_delete del_timer
#define timer_delete_sync del_timer_sync
#endif

#ifndef SEP_HAVE_vm_flags_set /* 6.3 */
static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}

static inline void vm_flags_clear(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags &= ~flags;
}
#endif

#ifndef lockdep_assert_once /* 5.15 */
#define lockdep_assert_once(condition) WARN_ON_ONCE(IS_ENABLED(CONFIG_LOCKDEP) && !(condition))
#endif

#ifndef IRQ_WORK_INIT_HARD /* 5.11 */
#define IRQ_WORK_INIT_HARD(function) \
	((struct irq_work){ .flags = ATOMIC_INIT(IRQ_WORK_HARD_IRQ), .func = (function) })
#endif

/* For pages that user space maps. Before 5.11, one that is charged to a cgroup cannot be. */
#ifdef SEP_HAVE_PageKmemcg
#define SEP_GFP_MAPPED GFP_KERNEL
#else
#define SEP_GFP_MAPPED GFP_KERNEL_ACCOUNT
#endif

#endif
