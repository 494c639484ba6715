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

/*
 * Gives the handler's result, having @served so many overflows since the time @entered. On AMD any
 * NMI can be followed by a late one, so there they are @often_late; on Intel only a second overflow
 * leaves one behind. perf makes the same allowances.
 */
static __always_inline int sep_nmi_leave(struct sep_cpu *cpu, u64 entered, int served,
					 bool often_late)
{
	if (unlikely(!served))
		return sep_nmi_unexplained();
	if (often_late) {
		this_cpu_write(sep_nmi.late_since, entered);
	} else {
		this_cpu_inc(sep_nmi.served);
		if (unlikely(served > 1))
			sep_nmi_expect_late();
	}
	if (likely(--cpu->throttle.until_review >= 0))
		return served;
	sep_throttle_review(cpu, entered);
	/*
	 * A throttled counter may have overflowed again. Told of two events, Linux forgives an NMI
	 * that follows at once, however long a hypervisor keeps the CPU in between.
	 */
	return served + !!cpu->throttle.since;
}

#endif
