/* SPDX-License-Identifier: GPL-2.0 */
/* What the rest of the module knows of a PMU. Vendors differ behind struct sep_pmu_ops. */
#ifndef SEP_PMU_H
#define SEP_PMU_H

#include <linux/bits.h>
#include <linux/percpu.h>
#include <linux/ptrace.h>

#include "counter.h"

#define SEP_GENERAL_COUNTERS GENMASK_ULL(31, 0)
#define SEP_FIXED_COUNTERS GENMASK_ULL(47, 32)
#define SEP_METRIC_COUNTERS GENMASK_ULL(55, 48)
#define SEP_MAX_PERIOD BIT_ULL(40)

struct sep_cpu;

/* When in its handler an Intel core wants its interrupt unmasked. */
enum sep_unmask { SEP_UNMASK_EARLY, SEP_UNMASK_MIDDLE, SEP_UNMASK_LATE };
/* Where Intel's branch records say whether a branch was mispredicted, and how long it took. */
enum sep_lbr_detail { SEP_LBR_BARE, SEP_LBR_FLAG_IN_FROM, SEP_LBR_CYCLES_IN_TO, SEP_LBR_INFO };
enum sep_lbr_kind { SEP_LBR_NONE, SEP_LBR_LEGACY, SEP_LBR_ARCHITECTURAL, SEP_LBR_AMD };

/* One CPU's PMU, as found when the CPU came online. It has no counters if there is none. */
struct sep_pmu {
	struct sep_pmu_info info;
	u32 select_base; /* of general counter 0; the next is msr_stride further */
	u32 counter_base;
	u32 fixed_base;
	u32 msr_stride;
	u64 general_mask; /* the bits that a counter has */
	u64 fixed_mask;
	u64 code_bits; /* of an event select, those that a user may set */
	u64 max_period;
	u32 ibs_caps;
	enum sep_unmask unmask;
	enum sep_lbr_kind lbr;
	enum sep_lbr_detail lbr_detail; /* set when they are claimed, if they are wanted */
	bool lbr_freezes;
	bool short_handler; /* counters may keep running through the NMI handler */
	bool adaptive_pebs;
};

struct sep_pmu_ops {
	/* Runs on the CPU, with interrupts off, while perf may be using the PMU. */
	void (*discover)(struct sep_pmu *pmu);
	/* Why @assignment cannot be had, beyond what is common to vendors, or NULL. */
	const char *(*check)(const struct sep_pmu *pmu, const struct sep_assignment *assignment);
	/* The counters that @assignment occupies. */
	u64 (*footprint)(const struct sep_pmu *pmu, const struct sep_assignment *assignment);
	/* Finishes what sep_pmu_prepare() began. */
	void (*prepare)(const struct sep_pmu *pmu, struct sep_counter *counter);

	/* The rest run on the CPU, with interrupts off. */
	/* Checks that the PMU is free and works, and saves every register that will change. */
	int (*claim)(struct sep_cpu *cpu);
	/* Programs and starts the counters in cpu->loaded. */
	void (*load)(struct sep_cpu *cpu);
	/* Stops them, as quickly as may be. Safe in an NMI, and to repeat. */
	void (*freeze)(struct sep_cpu *cpu);
	/* After freeze: collects their values and leaves nothing pending. */
	void (*unload)(struct sep_cpu *cpu);
	int (*handle_nmi)(unsigned int type, struct pt_regs *regs);

	/* The registers that perf reserves, as the kernel's reservation bitmap knows them. */
	u32 (*reserved_select)(const struct sep_pmu *pmu, unsigned int counter);
};

/* Chosen when the module loads. NULL unless the processor is Intel's, AMD's or Hygon's. */
extern const struct sep_pmu_ops *sep_pmu_ops;
DECLARE_PER_CPU(struct sep_pmu, sep_pmu);

/* Fills in this CPU's sep_pmu. Interrupts are off. */
void sep_pmu_discover(void);

/* Locks perf out of the counters; false if it is using them. The caller holds the CPUs' lock. */
bool sep_pmu_reserve(void);
void sep_pmu_unreserve(void);

static inline bool sep_pmu_fits(const struct sep_pmu *pmu, const struct sep_assignment *assignment)
{
	return assignment->core_type == pmu->info.core_type &&
	       pmu->info.counters & BIT_ULL(assignment->counter);
}

/* Works out the registers of @counter, and the limits of its period, from its assignment. */
void sep_pmu_prepare(const struct sep_pmu *pmu, struct sep_counter *counter);
/* Writes the events left until the next overflow to the hardware. */
void sep_counter_load(const struct sep_counter *counter);
/* Reads them back, or adds to the total of a counter that does not sample. */
void sep_counter_unload(struct sep_counter *counter);
/* Before a reload in another counter's NMI: its own may have been lost long ago. */
void sep_counter_keep_overrun(struct sep_counter *counter);

#endif
