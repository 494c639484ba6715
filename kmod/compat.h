/* SPDX-License-Identifier: GPL-2.0 */
/* Newer kernel interfaces for kernels that lack them. features.sh finds out which. */
#ifndef SEP_COMPAT_H
#define SEP_COMPAT_H

#include <linux/hrtimer.h>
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

#endif
