/* SPDX-License-Identifier: GPL-2.0 */
/* AMD's instruction-based sampling of operations, which appears as the counter SEP_COUNTER_IBS. */
#ifndef SEP_PMU_IBS_H
#define SEP_PMU_IBS_H

#include "cpu.h"

void sep_ibs_discover(struct sep_pmu *pmu);
const char *sep_ibs_check(const struct sep_pmu *pmu, const struct sep_assignment *assignment);
void sep_ibs_prepare(const struct sep_pmu *pmu, struct sep_counter *counter);
int sep_ibs_claim(struct sep_cpu *cpu);
void sep_ibs_load(struct sep_cpu *cpu);
void sep_ibs_freeze(struct sep_cpu *cpu);
/* Returns whether there was a sample. */
bool sep_ibs_serve(struct sep_cpu *cpu, struct pt_regs *regs, u64 now);

#endif
