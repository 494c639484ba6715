// SPDX-License-Identifier: GPL-2.0
/* What Intel's and AMD's counters have in common. */
#include <linux/cpumask.h>
#include <asm/nmi.h>

#include "pmu/intel_msr.h"
#include "pmu/pmu.h"

const struct sep_pmu_ops *sep_pmu_ops __read_mostly;
DEFINE_PER_CPU(struct sep_pmu, sep_pmu);

static u32 reserved[32];
static unsigned int reserved_count;

void sep_pmu_discover(void)
{
	struct sep_pmu *pmu = this_cpu_ptr(&sep_pmu);

	lockdep_assert_irqs_disabled();
	*pmu = (struct sep_pmu){
		.info = { .family = boot_cpu_data.x86, .model = boot_cpu_data.x86_model },
	};
	if (sep_pmu_ops)
		sep_pmu_ops->discover(pmu);
	/* Isolated page tables lack the buffer. Architectural PEBS takes a physical address. */
	if (pmu->info.pebs_format && pmu->info.pebs_format != PEBS_ARCHITECTURAL &&
	    boot_cpu_has(X86_FEATURE_PTI))
		pmu->info.precision = SEP_PRECISION_BARRED_BY_PTI;
}

/* perf takes all the selects or none, so holding those of any one CPU keeps it out of all. */
bool sep_pmu_reserve(void)
{
	const struct sep_pmu *pmu = &per_cpu(sep_pmu, cpumask_first(cpu_online_mask));

	WARN_ON_ONCE(reserved_count);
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

void sep_counter_load(const struct sep_counter *counter)
{
	sep_write_msr(counter->msr, -counter->left & counter->mask);
}

void sep_counter_keep_overrun(struct sep_counter *counter)
{
	u64 value = sep_read_msr(counter->msr) & counter->mask;

	if (value > counter->period && value <= counter->mask / 2)
		counter->unsampled += value;
}

void sep_counter_unload(struct sep_counter *counter)
{
	u64 value = sep_read_msr(counter->msr) & counter->mask;

	if (!sep_assignment_samples(&counter->assignment)) {
		counter->count += value;
	} else if (value > counter->mask / 2) {
		counter->left = max(round_down(counter->mask - value + 1, counter->period_step),
				    counter->min_period);
	} else {
		/* Its overflow has not been served: take that sample as soon as it runs again. */
		counter->left = counter->min_period;
		counter->unsampled += value + counter->min_period;
		counter->overrun = value + 1;
	}
}
