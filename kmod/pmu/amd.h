/* SPDX-License-Identifier: GPL-2.0 */
/* AMD's and Hygon's core counters, with and without PerfMonV2's global registers. */
#ifndef SEP_PMU_AMD_H
#define SEP_PMU_AMD_H

#include "pmu/pmu.h"

extern const struct sep_pmu_ops sep_amd_ops;

#endif
