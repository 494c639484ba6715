/* SPDX-License-Identifier: GPL-2.0 */
/* Following task switches and entries into guests, which the hardware cannot tell apart. */
#ifndef SEP_TASKS_H
#define SEP_TASKS_H

#include <linux/types.h>

/* Neither may be called with the CPUs' lock held. */
int sep_tasks_follow(u32 wanted, bool pebs);
/* Does nothing unless tasks are being followed. */
void sep_tasks_unfollow(void);

/* These take the name of a module. */
bool sep_is_hypervisor(const char *name);
bool sep_hypervisor_is_followed(const char *name);
/* Whether one is loaded whose entries into guests go unseen, which makes PEBS unsafe. */
bool sep_hypervisor_is_unfollowed(void);

#endif
