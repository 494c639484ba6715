/* SPDX-License-Identifier: GPL-2.0 */
/* Following task switches, for the hardware that cannot tell tasks apart. */
#ifndef SEP_TASKS_H
#define SEP_TASKS_H

#include <linux/types.h>

/* Neither may be called with the CPUs' lock held. */
int sep_tasks_follow(bool call_stacks);
/* Does nothing unless tasks are being followed. */
void sep_tasks_unfollow(void);

#endif
