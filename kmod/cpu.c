// SPDX-License-Identifier: GPL-2.0
#include <linux/ktime.h>
#include <linux/sched.h>
#include <asm/apic.h>
#include <asm/irq_vectors.h>

#include "cpu.h"

DEFINE_PER_CPU(struct sep_nmi, sep_nmi);

bool sep_cpu_hold(void)
{
	lockdep_assert_irqs_disabled();
	return this_cpu_cmpxchg(sep_nmi.state, SEP_RUNNING, SEP_HELD) == SEP_RUNNING;
}

void sep_cpu_release(void)
{
	lockdep_assert_irqs_disabled();
	lockdep_assert_once(this_cpu_read(sep_nmi.state) == SEP_HELD);
	barrier();
	this_cpu_write(sep_nmi.state, SEP_RUNNING);
	/* The overflow behind a missed NMI is still unserved, and will not interrupt again. */
	if (this_cpu_xchg(sep_nmi.missed, false)) {
		sep_nmi_expect_late();
		apic->send_IPI_mask(cpumask_of(smp_processor_id()), NMI_VECTOR);
	}
}

void sep_nmi_expect_late(void)
{
	this_cpu_write(sep_nmi.late_since, ktime_get_mono_fast_ns());
	this_cpu_write(sep_nmi.late_served, this_cpu_read(sep_nmi.served));
}

int sep_nmi_unexplained(void)
{
	struct sep_nmi *nmi = this_cpu_ptr(&sep_nmi);
	u64 now = ktime_get_mono_fast_ns();

	if (nmi->state == SEP_HELD) {
		nmi->missed = true;
		return 1;
	}
	/*
	 * The clock runs on while a hypervisor or firmware has the CPU, which may be just before
	 * the late NMI. So a busy CPU goes by the last time that it is known to have run our timer.
	 */
	if (nmi->state == SEP_RUNNING && !is_idle_task(current))
		now = max(nmi->cpu->updated_at, nmi->late_since);
	return nmi->late_since && nmi->served - nmi->late_served <= SEP_LATE_NMI_SERVED &&
	       now - nmi->late_since < SEP_LATE_NMI_MS * NSEC_PER_MSEC;
}

void sep_cpu_report_trouble(struct sep_cpu *cpu, u64 trouble)
{
	cpu->trouble |= trouble;
	WRITE_ONCE(cpu->ring.control->trouble, cpu->trouble);
}
