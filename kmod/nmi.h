/* SPDX-License-Identifier: GPL-2.0 */
/* How every vendor's NMI handler begins and ends. */
#ifndef SEP_NMI_H
#define SEP_NMI_H

#include <linux/ktime.h>

#include "throttle.h"

/* Whether the handler may touch the PMU. If so, sep_nmi.cpu is the CPU to serve. */
static __always_inline bool sep_nmi_enter(void)
{
	return likely(this_cpu_read(sep_nmi.state) == SEP_RUNNING);
}

/* Whether @status shows just one overflow, as nearly all do, and nothing else. */
static __always_inline bool sep_nmi_is_simple(const struct sep_cpu *cpu, u64 status)
{
	return status & cpu->interrupting && !(status & (status - 1));
}

/* Gives the handler's result, having @served so many overflows since the time @entered. */
static __always_inline int sep_nmi_leave(struct sep_cpu *cpu, u64 entered, int served)
{
	if (unlikely(!served))
		return sep_nmi_unexplained();
	this_cpu_write(sep_nmi.last_active, entered);
	if (unlikely(--cpu->throttle.until_review < 0))
		sep_throttle_review(cpu, entered);
	return served;
}

#endif
