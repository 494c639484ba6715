// SPDX-License-Identifier: GPL-2.0
#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/perf_event.h>

#include "pmu/claim.h"
#include "pmu/ibs.h"
#include "pmu/msr.h"
#include "sample.h"

#define FETCH_CONTROL 0xc0011030
#define FETCH_ENABLE BIT_ULL(48)
#define OP_CONTROL 0xc0011033
#define OP_ADDRESS 0xc0011034
#define OP_DATA 0xc0011035
#define OP_DATA2 0xc0011036
#define OP_DATA3 0xc0011037
#define OP_DATA_ADDRESS 0xc0011038

#define CONTROL_PERIOD_LOW GENMASK_ULL(15, 0)
#define CONTROL_ENABLE BIT_ULL(17)
#define CONTROL_VALID BIT_ULL(18)
#define CONTROL_PERIOD_HIGH GENMASK_ULL(26, 20)
#define CONTROL_COUNT GENMASK_ULL(58, 32)
#define DATA_NO_ADDRESS BIT_ULL(38)
#define DATA3_LOAD_OR_STORE GENMASK_ULL(1, 0)
#define DATA3_HAS_ADDRESS BIT_ULL(17)

#define CAN_SAMPLE_OPS BIT(2)
#define CAN_SET_COUNT BIT(3)
#define CAN_COUNT_OPS BIT(4)
#define CAN_LONG_PERIOD BIT(6)
#define CAN_FLAG_ADDRESS BIT(7)
#define CAN_ZEN4 BIT(11)

#define PERIOD_STEP 16
#define LEAST_PERIOD 0x90
#define LATEST_NMI_US 50

void sep_ibs_discover(struct sep_pmu *pmu)
{
	/* Zero unless the kernel has routed the interrupt to the NMI, as it does on every CPU. */
	pmu->ibs_caps = get_ibs_caps();
	if (!(pmu->ibs_caps & CAN_SAMPLE_OPS))
		return;
	pmu->info.counters |= BIT_ULL(SEP_COUNTER_IBS);
	pmu->info.precise_counters = BIT_ULL(SEP_COUNTER_IBS);
	pmu->info.precision = SEP_PRECISION_READY;
	if (pmu->ibs_caps & CAN_ZEN4)
		pmu->info.features |= SEP_PMU_IBS_ZEN4;
}

const char *sep_ibs_check(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	if (!(assignment->flags & SEP_EVENT_PRECISE))
		return "IBS gives only precise samples";
	if (assignment->code & ~(pmu->ibs_caps & CAN_COUNT_OPS ? SEP_IBS_COUNT_OPS : 0))
		return "this processor's IBS cannot count that";
	return NULL;
}

void sep_ibs_prepare(const struct sep_pmu *pmu, struct sep_counter *counter)
{
	counter->select = counter->assignment.code | CONTROL_ENABLE;
	counter->min_period = LEAST_PERIOD;
	counter->max_period = BIT_ULL(pmu->ibs_caps & CAN_LONG_PERIOD ? 27 : 20) - PERIOD_STEP;
	counter->period_step = PERIOD_STEP;
	counter->dense = true;
}

/* perf reserves nothing for IBS, so all that we can do is look. */
int sep_ibs_claim(struct sep_cpu *cpu)
{
	u64 control, fetch = 0;

	if (!cpu->has_precise)
		return 0;
	if (!sep_try_read_msr(OP_CONTROL, &control))
		return sep_pmu_refuse(cpu, -EOPNOTSUPP, "the advertised IBS does not exist");
	sep_try_read_msr(FETCH_CONTROL, &fetch);
	if (control & CONTROL_ENABLE || fetch & FETCH_ENABLE)
		return sep_pmu_refuse(cpu, -EBUSY, "another profiler is using IBS");
	/* Only now: restoring it after a refusal would rewind the other's running count. */
	sep_pmu_save(cpu, OP_CONTROL);
	return 0;
}

static u64 control_for(const struct sep_counter *counter)
{
	return counter->select | (counter->period >> 4 & CONTROL_PERIOD_LOW) |
	       (counter->period & CONTROL_PERIOD_HIGH);
}

void sep_ibs_load(struct sep_cpu *cpu)
{
	const struct sep_counter *counter = cpu->on[SEP_COUNTER_IBS];
	u64 done = cpu->pmu.ibs_caps & CAN_SET_COUNT ? counter->period - counter->left : 0;

	sep_write_msr(OP_CONTROL, control_for(counter) | FIELD_PREP(CONTROL_COUNT, done));
}

/* IBS stands still once it has a sample, so only the interrupt's absence shows that it was lost. */
static bool interrupt_comes(void)
{
	for (int waited = 0; waited < LATEST_NMI_US && !this_cpu_read(sep_nmi.missed); waited++)
		udelay(1);
	return this_cpu_read(sep_nmi.missed);
}

void sep_ibs_freeze(struct sep_cpu *cpu)
{
	struct sep_counter *counter = cpu->on[SEP_COUNTER_IBS];
	u64 control = sep_read_msr(OP_CONTROL);
	u64 done = control & CONTROL_VALID ? U64_MAX : FIELD_GET(CONTROL_COUNT, control);

	if (control & CONTROL_VALID && !in_nmi() && !interrupt_comes())
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_UNSERVED);
	/* An op that is already tagged may still raise its interrupt. */
	sep_nmi_expect_late();
	/* Family 0x10 raises a stray interrupt unless the period goes before the enable bit. */
	if (cpu->pmu.info.family == 0x10)
		sep_write_msr(OP_CONTROL, control & ~CONTROL_PERIOD_LOW);
	sep_write_msr(OP_CONTROL, 0);
	counter->left = counter->period - min(done, counter->period - counter->min_period);
	counter->period_in_flight = counter->period;
	if ((control & ~(CONTROL_COUNT | CONTROL_VALID | CONTROL_ENABLE)) !=
	    (control_for(counter) & ~CONTROL_ENABLE))
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_DISTURBED);
}

static struct sep_memory read_memory(void)
{
	struct sep_memory memory = { .detail = sep_read_msr(OP_DATA3) };

	if (memory.detail & DATA3_LOAD_OR_STORE) {
		memory.source = sep_read_msr(OP_DATA2);
		if (memory.detail & DATA3_HAS_ADDRESS)
			memory.address = sep_read_msr(OP_DATA_ADDRESS);
	}
	return memory;
}

/* Some operations have no address, and a KVM guest's have one that means nothing here. */
static bool has_host_address(const struct sep_cpu *cpu)
{
	return !(current->flags & PF_VCPU) &&
	       !(cpu->pmu.ibs_caps & CAN_FLAG_ADDRESS && sep_read_msr(OP_DATA) & DATA_NO_ADDRESS);
}

bool sep_ibs_serve(struct sep_cpu *cpu, struct pt_regs *regs, u64 now)
{
	struct sep_counter *counter = cpu->on[SEP_COUNTER_IBS];
	struct sep_exact exact = { .time = now, .period = counter->period };

	if (!(sep_read_msr(OP_CONTROL) & CONTROL_VALID))
		return false;
	exact.ip = sep_read_msr(OP_ADDRESS);
	if (counter->assignment.flags & SEP_EVENT_MEMORY)
		exact.memory = read_memory();
	/* The hardware has no filter by privilege, so both ways apply their own. */
	if (has_host_address(cpu))
		sep_sample_exact(cpu, counter, &exact, regs);
	else if (counter->assignment.flags & (user_mode(regs) ? SEP_EVENT_USER : SEP_EVENT_KERNEL))
		sep_sample_anywhere(cpu, counter, regs, now);
	else
		cpu->filtered++;
	sep_cpu_next_period(cpu, counter, now);
	sep_write_msr(OP_CONTROL, control_for(counter));
	return true;
}
