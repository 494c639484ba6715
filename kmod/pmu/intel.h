/* SPDX-License-Identifier: GPL-2.0 */
/* Intel's general and fixed counters. */
#ifndef SEP_PMU_INTEL_H
#define SEP_PMU_INTEL_H

#include "cpu.h"

extern const struct sep_pmu_ops sep_intel_ops;

/*
 * In a guest, PEBS would write its records through the guest's page tables. These stop the counters
 * that use it and start them again; they run with interrupts off, and are cheap to repeat.
 */
void sep_intel_enter_guest(struct sep_cpu *cpu);
void sep_intel_leave_guest(struct sep_cpu *cpu);
/* Whether KVM is calling the first of those. */
extern bool sep_intel_follows_kvm;

#endif
