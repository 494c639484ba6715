/* SPDX-License-Identifier: GPL-2.0 */
/* Taking a CPU's PMU registers so that each can be put back. All run there, with interrupts off. */
#ifndef SEP_PMU_CLAIM_H
#define SEP_PMU_CLAIM_H

#include "cpu.h"

/* Sets the reason that user space sees, and gives @error. */
int sep_pmu_refuse(struct sep_cpu *cpu, int error, const char *why);
/* Notes @bits of @msr for sep_pmu_restore(), which works backwards. False if there is no such. */
bool sep_pmu_save_bits(struct sep_cpu *cpu, u32 msr, u64 bits);
bool sep_pmu_save(struct sep_cpu *cpu, u32 msr);
/* Whether a counter keeps what is written to it. It is left as it was. */
bool sep_pmu_counter_works(u32 msr);
/* The part of a vendor's claim() that concerns the general and fixed counters and the interrupt. */
int sep_pmu_claim_counters(struct sep_cpu *cpu);
/* Undoes claim(), even one that failed. */
void sep_pmu_restore(struct sep_cpu *cpu);

#endif
