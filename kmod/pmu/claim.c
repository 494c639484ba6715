// SPDX-License-Identifier: GPL-2.0
#include "pmu/claim.h"
#include "pmu/msr.h"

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
		(struct sep_saved_msr){ .msr = msr, .value = value & bits, .bits = bits };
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
