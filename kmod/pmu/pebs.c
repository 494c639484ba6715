// SPDX-License-Identifier: GPL-2.0
#include <linux/math64.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/ktime.h>
#include <asm/tsc.h>

#include "pmu/arch_pebs.h"
#include "pmu/claim.h"
#include "pmu/intel_msr.h"
#include "pmu/pebs.h"
#include "sample.h"

#define PEBS_ENABLE 0x3f1
#define PEBS_DATA_CONFIG 0x3f2
#define PEBS_DATA_MEMORY BIT_ULL(0)
#define DEBUG_STORE_AREA 0x600

#define PEBS_BYTES SZ_16K
/* This leaves room for those that arrive between the threshold and the interrupt. */
#define MOST_BATCHED 16

struct debug_store {
	u64 branch_trace[4];
	u64 base, index, maximum, threshold;
	u64 reload[32 + 16];
};

/* Format 3. Format 2 ends before the time stamp. */
struct fixed_record {
	u64 registers[18];
	u64 counters;
	struct sep_memory memory;
	u64 ip, transaction, tsc;
};

struct clock_pair {
	u64 tsc, ns;
};

struct sep_pebs {
	struct debug_store store;
	struct clock_pair emptied;
	u32 record_bytes;
	bool batched;
	bool memory;
	void *records;
};

static bool is_architectural(const struct sep_cpu *cpu)
{
	return cpu->pmu.info.pebs_format == PEBS_ARCHITECTURAL;
}

/* A stack is gone by a later interrupt, and so is an exiting task's id in an inner namespace. */
static bool can_batch(const struct sep_cpu *cpu)
{
	return !(cpu->wanted & SEP_WANT_ANY_STACK) && !cpu->pid_namespace;
}

int sep_pebs_alloc(struct sep_cpu *cpu, int node)
{
	unsigned int format = cpu->pmu.info.pebs_format;
	const struct sep_counter *counter;
	struct sep_pebs *pebs;

	if (!cpu->has_precise || !format)
		return 0;
	pebs = kzalloc_node(sizeof(*pebs), GFP_KERNEL | __GFP_NOWARN, node);
	if (!pebs)
		return -ENOMEM;
	/* A power of two comes aligned to its size. */
	pebs->records = kzalloc_node(PEBS_BYTES, GFP_KERNEL | __GFP_NOWARN, node);
	if (!pebs->records) {
		kfree(pebs);
		return -ENOMEM;
	}
	sep_for_each_counter(counter, cpu)
		if (counter->assignment.flags & SEP_EVENT_MEMORY)
			pebs->memory =
				format < 4 || cpu->pmu.adaptive_pebs || is_architectural(cpu);
	if (is_architectural(cpu))
		pebs->record_bytes = sep_arch_pebs_record_bytes(pebs->memory);
	else if (format >= 4)
		pebs->record_bytes = pebs->memory ? sizeof(struct sep_adaptive_record)
						  : offsetof(struct sep_adaptive_record, memory);
	else
		pebs->record_bytes = format == 3 ? sizeof(struct fixed_record)
						 : offsetof(struct fixed_record, tsc);
	/* Format 2 has no time stamp. */
	pebs->batched = format >= 3 && can_batch(cpu);
	pebs->store.base = (unsigned long)pebs->records;
	pebs->store.index = pebs->store.base;
	pebs->store.maximum = pebs->store.base + rounddown(PEBS_BYTES, pebs->record_bytes);
	cpu->hardware.pebs = pebs;
	return 0;
}

void sep_pebs_free(struct sep_cpu *cpu)
{
	if (cpu->hardware.pebs)
		kfree(cpu->hardware.pebs->records);
	kfree(cpu->hardware.pebs);
}

static bool claim_debug_store(struct sep_cpu *cpu)
{
	struct sep_pebs *pebs = cpu->hardware.pebs;
	bool adaptive = cpu->pmu.adaptive_pebs;

	if (!sep_pmu_save(cpu, DEBUG_STORE_AREA) || !sep_pmu_save(cpu, PEBS_ENABLE) ||
	    (adaptive && !sep_pmu_save(cpu, PEBS_DATA_CONFIG)) ||
	    !sep_try_write_msr(DEBUG_STORE_AREA, (unsigned long)&pebs->store))
		return false;
	if (adaptive)
		sep_write_msr(PEBS_DATA_CONFIG, pebs->memory ? PEBS_DATA_MEMORY : 0);
	return true;
}

int sep_pebs_claim(struct sep_cpu *cpu)
{
	struct sep_pebs *pebs = cpu->hardware.pebs;

	if (!pebs)
		return 0;
	if (is_architectural(cpu) ? !sep_arch_pebs_claim(cpu, pebs->records, PEBS_BYTES)
				  : !claim_debug_store(cpu))
		return sep_pmu_refuse(cpu, -EOPNOTSUPP, "the advertised PEBS does not exist");
	return 0;
}

static struct clock_pair read_clocks(void)
{
	return (struct clock_pair){ .tsc = rdtsc_ordered(), .ns = ktime_get_mono_fast_ns() };
}

/* Sets the reload values, and asks for an interrupt when the first period is due for a redraw. */
static void start_batch(struct sep_cpu *cpu, struct clock_pair now)
{
	struct sep_pebs *pebs = cpu->hardware.pebs;
	int records = pebs->batched ? MOST_BATCHED : 1;
	const struct sep_counter *counter;
	u64 set = cpu->precise;

	sep_for_each_in(counter, cpu, set) {
		unsigned int slot = counter->assignment.counter;

		if (slot >= SEP_COUNTER_FIXED(0) && cpu->pmu.info.pebs_format == 4)
			slot += 8 - SEP_COUNTER_FIXED(0);
		pebs->store.reload[slot] = -counter->period & counter->mask;
		records = clamp(counter->samples_left, 1, records);
	}
	pebs->store.threshold = pebs->store.base + records * pebs->record_bytes;
	WRITE_ONCE(pebs->store.index, pebs->store.base);
	pebs->emptied = now;
	if (is_architectural(cpu)) {
		WRITE_ONCE(*(u64 *)pebs->records, 0);
		sep_arch_pebs_start(cpu, pebs->memory, records * pebs->record_bytes);
	}
}

void sep_pebs_load(struct sep_cpu *cpu)
{
	u64 set = cpu->precise, enable = cpu->precise;
	const struct sep_counter *counter;

	/* Before version 5 the upper half, which later serves fixed counters, enables latencies. */
	sep_for_each_in(counter, cpu, set)
		if (counter->assignment.extra_register == SEP_EXTRA_LOAD_LATENCY &&
		    cpu->pmu.info.version < 5 && !cpu->pmu.adaptive_pebs)
			enable |= BIT_ULL(32 + counter->assignment.counter);
	start_batch(cpu, read_clocks());
	if (!is_architectural(cpu))
		sep_write_msr(PEBS_ENABLE, enable);
}

void sep_pebs_unload(struct sep_cpu *cpu)
{
	if (!is_architectural(cpu))
		sep_write_msr(PEBS_ENABLE, 0);
	sep_pebs_drain(cpu, NULL);
	if (is_architectural(cpu))
		sep_arch_pebs_stop(cpu);
}

/* Between two known readings, so that no adjustment of the clock can put a sample out of order. */
static u64 time_of(u64 tsc, struct clock_pair from, struct clock_pair to)
{
	if (tsc - from.tsc >= to.tsc - from.tsc || to.ns <= from.ns)
		return to.ns;
	return from.ns + mul_u64_u64_div_u64(tsc - from.tsc, to.ns - from.ns, to.tsc - from.tsc);
}

/* Returns the counters that the record belongs to. */
static u64 parse(const struct sep_cpu *cpu, const void *record, struct clock_pair now,
		 struct sep_exact *exact)
{
	const struct sep_pebs *pebs = cpu->hardware.pebs;
	const struct sep_adaptive_record *adaptive = record;
	const struct fixed_record *fixed = record;

	if (cpu->pmu.info.pebs_format >= 4) {
		exact->ip = adaptive->ip;
		exact->time = time_of(adaptive->tsc, pebs->emptied, now);
		exact->memory = pebs->memory ? adaptive->memory : (struct sep_memory){};
		return adaptive->counters & cpu->precise;
	}
	exact->ip = fixed->ip;
	exact->memory = fixed->memory;
	if (cpu->pmu.info.pebs_format == 3) {
		exact->time = time_of(fixed->tsc, pebs->emptied, now);
		return fixed->counters & cpu->precise;
	}
	/* Format 2 has only the overflow status, which can name too few counters, or too many. */
	exact->time = now.ns;
	if (hweight64(cpu->precise) == 1)
		return cpu->precise;
	return hweight64(fixed->counters & cpu->precise) == 1 ? fixed->counters & cpu->precise : 0;
}

static u32 bytes_written(const struct sep_cpu *cpu)
{
	const struct debug_store *store = &cpu->hardware.pebs->store;
	u64 bytes = is_architectural(cpu) ? sep_arch_pebs_written()
					  : READ_ONCE(store->index) - store->base;

	return min_t(u64, bytes, PEBS_BYTES);
}

void sep_pebs_drain(struct sep_cpu *cpu, struct pt_regs *regs)
{
	struct sep_pebs *pebs = cpu->hardware.pebs;
	u32 bytes = bytes_written(cpu), size = pebs->record_bytes;
	struct clock_pair now = read_clocks();
	struct sep_counter *counter;
	u64 set;

	/* The interrupt was due long before the buffer filled. */
	if (bytes + size > PEBS_BYTES)
		sep_cpu_report_trouble(cpu, SEP_TROUBLE_UNSERVED);
	for (u32 at = 0; at + pebs->record_bytes <= bytes; at += size) {
		const void *record = pebs->records + at;
		struct sep_adaptive_record translated;
		struct sep_exact exact;

		if (is_architectural(cpu)) {
			size = sep_arch_pebs_read(record, bytes - at, &translated);
			record = &translated;
		}
		if (!size) {
			sep_sample_lost(cpu);
			break;
		}
		set = parse(cpu, record, now, &exact);
		if (!set)
			sep_sample_lost(cpu);
		sep_for_each_in(counter, cpu, set) {
			exact.period = counter->period_in_flight;
			sep_sample_exact(cpu, counter, &exact, regs);
			sep_period_elapsed(counter, exact.period);
			counter->period_in_flight = counter->period;
		}
	}
	set = cpu->precise;
	sep_for_each_in(counter, cpu, set)
		if (bytes && sep_period_is_stale(counter, now.ns))
			sep_period_redraw(counter, now.ns,
					  cpu->throttle.cost / (pebs->batched ? MOST_BATCHED : 1));
	start_batch(cpu, now);
}

bool sep_pebs_has_records(const struct sep_cpu *cpu)
{
	const struct sep_pebs *pebs = cpu->hardware.pebs;

	if (!pebs)
		return false;
	/* The architectural index is a register, which no other CPU can read. No header is 0. */
	return is_architectural(cpu) ? READ_ONCE(*(u64 *)pebs->records)
				     : READ_ONCE(pebs->store.index) != pebs->store.base;
}

void sep_pebs_flush(struct sep_cpu *cpu)
{
	lockdep_assert_irqs_disabled();
	if (!sep_pebs_has_records(cpu) || !sep_cpu_hold())
		return;
	sep_write_msr(INTEL_GLOBAL_CONTROL, 0);
	sep_pebs_drain(cpu, NULL);
	sep_write_msr(INTEL_GLOBAL_CONTROL, cpu->hardware.global_control);
	sep_cpu_release();
}
