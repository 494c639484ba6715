/* SPDX-License-Identifier: GPL-2.0 */
/* The registers and events that several of Intel's files need. */
#ifndef SEP_PMU_INTEL_MSR_H
#define SEP_PMU_INTEL_MSR_H

#include "pmu/msr.h"

#define INTEL_SELECT 0x186
#define INTEL_METRICS 0x329
#define INTEL_FIXED_CONTROL 0x38d
#define INTEL_GLOBAL_STATUS 0x38e
#define INTEL_GLOBAL_CONTROL 0x38f
#define INTEL_GLOBAL_ACK 0x390

#define INTEL_GLOBAL_METRICS BIT_ULL(48)
#define INTEL_STATUS_TRACE BIT_ULL(55)
#define INTEL_STATUS_PEBS (BIT_ULL(62) | BIT_ULL(54)) /* the debug store's, or architectural */
#define INTEL_SELECT_ADAPTIVE BIT_ULL(34)

/* The format that a processor reports in place of one for the debug store. */
#define PEBS_ARCHITECTURAL 15

#define EVENT_CYCLES 0x3c
#define EVENT_INSTRUCTIONS 0xc0
#define EVENT_BRANCHES 0xc4

/* Intel PT's bit is for perf's handler, which comes after ours. */
static __always_inline u64 sep_intel_own_status(u64 status)
{
	return status & ~INTEL_STATUS_TRACE;
}

#endif
