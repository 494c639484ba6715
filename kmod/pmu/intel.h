/* SPDX-License-Identifier: GPL-2.0 */
/* Intel's general and fixed counters. */
#ifndef SEP_PMU_INTEL_H
#define SEP_PMU_INTEL_H

#include "pmu/pmu.h"

extern const struct sep_pmu_ops sep_intel_ops;

#endif
