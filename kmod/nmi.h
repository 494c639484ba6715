/* SPDX-License-Identifier: GPL-2.0 */
/* How every vendor's NMI handler begins and ends. */
#ifndef SEP_NMI_H
#define SEP_NMI_H

#include <linux/ktime.h>

#include "cpu.h"

/*
 * An NMI can arrive after its overflow was served by an earlier one, or its counter was stopped.
 * The kernel takes an NMI that nobody claims for a hardware fault, so for this long we claim any.
 */
#define SEP_LATE_NMI_MS 100

void sep_throttle_review(struct sep_cpu *cpu, u64 entered);
/* Stops the counters for @gap_ns. From the NMI handler only. */
void sep_throttle_begin(struct sep_cpu *cpu, u64 gap_ns);
void sep_throttle_end(struct sep_cpu *cpu, u64 now);

/* The handler's result when it has found nothing to serve. */
int sep_nmi_unexplained(void);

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
