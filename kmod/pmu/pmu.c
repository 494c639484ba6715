// SPDX-License-Identifier: GPL-2.0
/* What Intel's and AMD's counters have in common. */
#include <linux/cpumask.h>
#include <linux/slab.h>
#include <asm/nmi.h>

#include "cpu.h"
#include "pmu/msr.h"
#include "pmu/pebs.h"

const struct sep_pmu_ops *sep_pmu_ops __read_mostly;
DEFINE_PER_CPU(struct sep_pmu, sep_pmu);

static u32 reserved[32];
static unsigned int reserved_count;

void sep_pmu_choose_vendor(void)
{
	/* A paravirtual Xen guest has the instructions but neither the registers nor the APIC. */
	if (!boot_cpu_has(X86_FEATURE_APIC) || boot_cpu_has(X86_FEATURE_XENPV))
		return;
	if (boot_cpu_data.x86_vendor == X86_VENDOR_INTEL)
		sep_pmu_ops = &sep_intel_ops;
	else if (boot_cpu_data.x86_vendor == X86_VENDOR_AMD ||
		 boot_cpu_data.x86_vendor == X86_VENDOR_HYGON)
		sep_pmu_ops = &sep_amd_ops;
}

void sep_pmu_discover(void)
{
	struct sep_pmu *pmu = this_cpu_ptr(&sep_pmu);

	*pmu = (struct sep_pmu){
		.info = { .family = boot_cpu_data.x86, .model = boot_cpu_data.x86_model },
	};
	if (sep_pmu_ops)
		sep_pmu_ops->discover(pmu);
}

struct sep_pmu_info sep_pmu_describe(const struct sep_pmu *pmu)
{
	struct sep_pmu_info info = pmu->info;

	if (info.pebs_format && info.precision == SEP_PRECISION_READY)
		info.precision = sep_pebs_safety();
	return info;
}

/* perf takes all the selects or none, so holding those of any one CPU keeps it out of all. */
bool sep_pmu_reserve(void)
{
	const struct sep_pmu *pmu = &per_cpu(sep_pmu, cpumask_first(cpu_online_mask));

	for (u64 set = pmu->info.counters & SEP_GENERAL_COUNTERS; set; set &= set - 1) {
		u32 msr = sep_pmu_ops->reserved_select(pmu, __ffs64(set));

		if (!reserve_evntsel_nmi(msr)) {
			sep_pmu_unreserve();
			return false;
		}
		reserved[reserved_count++] = msr;
	}
	return true;
}

void sep_pmu_unreserve(void)
{
	while (reserved_count)
		release_evntsel_nmi(reserved[--reserved_count]);
}

void sep_pmu_prepare(const struct sep_pmu *pmu, struct sep_counter *counter)
{
	const struct sep_assignment *assignment = &counter->assignment;

	if (BIT_ULL(assignment->counter) & SEP_GENERAL_COUNTERS) {
		counter->msr = pmu->counter_base + assignment->counter * pmu->msr_stride;
		counter->select_msr = pmu->select_base + assignment->counter * pmu->msr_stride;
	}
	counter->mask = pmu->general_mask;
	counter->min_period = 2;
	counter->max_period = min(pmu->max_period, SEP_MAX_PERIOD);
	counter->period_step = 1;
	counter->select = assignment->code | SELECT_ENABLE;
	if (assignment->flags & SEP_EVENT_USER)
		counter->select |= SELECT_USER;
	if (assignment->flags & SEP_EVENT_KERNEL)
		counter->select |= SELECT_KERNEL;
	if (sep_assignment_samples(assignment) && !(assignment->flags & SEP_EVENT_PRECISE))
		counter->select |= SELECT_INTERRUPT;
	sep_pmu_ops->prepare(pmu, counter);
}

int sep_pmu_alloc(struct sep_cpu *cpu, int node)
{
	return cpu->has_precise && cpu->pmu.info.pebs_format ? sep_pebs_alloc(cpu, node) : 0;
}

void sep_pmu_free(struct sep_cpu *cpu)
{
	kfree(cpu->hardware.pebs);
}

int sep_pmu_refuse(struct sep_cpu *cpu, int error, const char *why)
{
	cpu->refusal = why;
	return error;
}

bool sep_pmu_save_bits(struct sep_cpu *cpu, u32 msr, u64 bits)
{
	struct sep_hardware *hardware = &cpu->hardware;
	u64 value;

	for (unsigned int i = 0; i < hardware->saved_count; i++)
		if (hardware->saved[i].msr == msr)
			return true;
	if (WARN_ON_ONCE(hardware->saved_count == ARRAY_SIZE(hardware->saved)) ||
	    !sep_try_read_msr(msr, &value))
		return false;
	hardware->saved[hardware->saved_count++] =
		(struct sep_saved_msr){ msr, value & bits, bits };
	return true;
}

bool sep_pmu_save(struct sep_cpu *cpu, u32 msr)
{
	return sep_pmu_save_bits(cpu, msr, U64_MAX);
}

void sep_pmu_restore(struct sep_cpu *cpu)
{
	struct sep_hardware *hardware = &cpu->hardware;

	while (hardware->saved_count) {
		const struct sep_saved_msr *saved = &hardware->saved[--hardware->saved_count];
		u64 value = sep_read_msr(saved->msr);

		/* If the claim failed, the register may be another user's, or be read-only. */
		if ((value & saved->bits) != saved->value)
			sep_try_write_msr(saved->msr, (value & ~saved->bits) | saved->value);
	}
	if (hardware->saved_interrupt)
		apic->write(APIC_LVTPC, hardware->saved_interrupt);
	hardware->saved_interrupt = 0;
}

/* A hypervisor may advertise counters that fault, or that always read as zero. */
bool sep_pmu_counter_works(u32 msr)
{
	u64 before, after;
	bool works;

	if (!sep_try_read_msr(msr, &before) || !sep_try_write_msr(msr, before ^ 0xffff))
		return false;
	works = sep_try_read_msr(msr, &after) && (u32)after == (u32)(before ^ 0xffff);
	sep_try_write_msr(msr, before);
	return works;
}

int sep_pmu_claim_counters(struct sep_cpu *cpu)
{
	const struct sep_pmu *pmu = &cpu->pmu;
	struct sep_counter *counter;

	for (u64 set = pmu->info.counters & SEP_GENERAL_COUNTERS; set; set &= set - 1) {
		u64 select;

		if (!sep_try_read_msr(pmu->select_base + __ffs64(set) * pmu->msr_stride, &select))
			return sep_pmu_refuse(cpu, -ENODEV, "an advertised counter does not exist");
		if (select & SELECT_ENABLE)
			return sep_pmu_refuse(cpu, -EBUSY,
					      "firmware or another driver is using a counter");
	}
	sep_for_each_counter(counter, cpu) {
		if (counter->select_msr)
			sep_pmu_save(cpu, counter->select_msr);
		if (counter->msr &&
		    !(sep_pmu_save(cpu, counter->msr) && sep_pmu_counter_works(counter->msr)))
			return sep_pmu_refuse(cpu, -ENODEV, "a counter does not keep its value");
	}
	cpu->hardware.saved_interrupt = apic->read(APIC_LVTPC) & ~APIC_SEND_PENDING;
	return 0;
}

void sep_counter_load(const struct sep_counter *counter)
{
	sep_write_msr(counter->msr, -counter->left & counter->mask);
}

void sep_counter_unload(struct sep_counter *counter)
{
	u64 value = sep_read_msr(counter->msr) & counter->mask;

	if (!sep_assignment_samples(&counter->assignment))
		counter->count += value;
	else if (value > counter->mask / 2)
		counter->left = max(round_down(counter->mask - value + 1, counter->period_step),
				    counter->min_period);
	else /* It overflowed as we stopped it: take that sample as soon as it runs again. */
		counter->left = counter->min_period;
}
