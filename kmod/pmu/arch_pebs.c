// SPDX-License-Identifier: GPL-2.0
#include <linux/io.h>

#include "pmu/arch_pebs.h"
#include "pmu/claim.h"
#include "pmu/msr.h"

#define PEBS_BASE 0x3f4
#define PEBS_INDEX 0x3f5
#define INDEX_OFFSET GENMASK_ULL(26, 4)
#define INDEX_INTERRUPT BIT_ULL(32)
#define INDEX_THRESHOLD_SHIFT 32 /* of a number of bytes, which is a multiple of 16 */

/* Each counter's register, this far after its count. Its lower half is the reload value. */
#define SETTING 3
#define SETTING_MEMORY BIT_ULL(62)
#define SETTING_ENABLE BIT_ULL(63)

#define HEADER_SIZE GENMASK_ULL(15, 0)
#define HEADER_CONTINUED BIT_ULL(31)
#define HEADER_MEMORY BIT_ULL(62)
#define HEADER_BASIC BIT_ULL(63)

/* A record is one fragment or more, each a header and then the groups that it names. */
struct header {
	u64 format, reserved;
};

struct basic_group {
	u64 ip, counters, tsc, retirement, reserved[2];
};

struct memory_group {
	u64 address, reserved[4], source, latency, transaction;
};

static u32 fragment_bytes(u64 format)
{
	return sizeof(struct header) + (format & HEADER_BASIC ? sizeof(struct basic_group) : 0) +
	       (format & HEADER_MEMORY ? sizeof(struct memory_group) : 0);
}

u32 sep_arch_pebs_record_bytes(bool memory)
{
	return fragment_bytes(HEADER_BASIC | (memory ? HEADER_MEMORY : 0));
}

/* perf gives each CPU a buffer once, when it comes online, and expects to find it there. */
bool sep_arch_pebs_claim(struct sep_cpu *cpu, void *buffer, size_t bytes)
{
	const struct sep_counter *counter;

	if (!sep_pmu_save(cpu, PEBS_BASE) || !sep_pmu_save(cpu, PEBS_INDEX))
		return false;
	sep_for_each_counter(counter, cpu)
		if (counter->assignment.flags & SEP_EVENT_PRECISE &&
		    !sep_pmu_save(cpu, counter->msr + SETTING))
			return false;
	return sep_try_write_msr(PEBS_BASE, virt_to_phys(buffer) | get_order(bytes)) &&
	       sep_try_write_msr(PEBS_INDEX, 0);
}

void sep_arch_pebs_start(const struct sep_cpu *cpu, bool memory, u32 threshold)
{
	u64 setting = SETTING_ENABLE | (memory ? SETTING_MEMORY : 0), set = cpu->precise;
	const struct sep_counter *counter;

	sep_write_msr(PEBS_INDEX, INDEX_INTERRUPT | (u64)threshold << INDEX_THRESHOLD_SHIFT);
	sep_for_each_in(counter, cpu, set)
		sep_write_msr(counter->msr + SETTING, setting | (u32)-counter->period);
}

void sep_arch_pebs_stop(const struct sep_cpu *cpu)
{
	const struct sep_counter *counter;
	u64 set = cpu->precise;

	sep_for_each_in(counter, cpu, set)
		sep_write_msr(counter->msr + SETTING, 0);
}

u32 sep_arch_pebs_written(void)
{
	return sep_read_msr(PEBS_INDEX) & INDEX_OFFSET;
}

u32 sep_arch_pebs_read(const void *from, u32 left, struct sep_adaptive_record *record)
{
	*record = (struct sep_adaptive_record){};
	for (u32 at = 0; left - at >= sizeof(struct header);) {
		const struct header *header = from + at;
		const void *group = header + 1;
		u64 format = header->format;
		u32 size = format & HEADER_SIZE;

		if (size < fragment_bytes(format) || size > left - at)
			break;
		if (format & HEADER_BASIC) {
			const struct basic_group *basic = group;

			record->ip = basic->ip;
			record->counters = basic->counters;
			record->tsc = basic->tsc;
			group = basic + 1;
		}
		if (format & HEADER_MEMORY) {
			const struct memory_group *memory = group;

			record->memory = (struct sep_memory){ .address = memory->address,
							      .source = memory->source,
							      .detail = memory->latency };
		}
		at += size;
		/* A fragment with nothing but a size is padding, and ends no record. */
		if (!(format & HEADER_CONTINUED) && format != size)
			return at;
	}
	return 0;
}
