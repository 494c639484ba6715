/* SPDX-License-Identifier: GPL-2.0 */
/* What an Intel core has. */
#ifndef SEP_PMU_INTEL_DISCOVER_H
#define SEP_PMU_INTEL_DISCOVER_H

#include "pmu/pmu.h"

void sep_intel_discover(struct sep_pmu *pmu);
/* Applies the errata that make short periods unsafe for some events. */
void sep_intel_limit_period(const struct sep_pmu *pmu, struct sep_counter *counter);

#endif
