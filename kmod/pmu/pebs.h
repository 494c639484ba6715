/* SPDX-License-Identifier: GPL-2.0 */
/* Intel's precise sampling, of every format. Counters are frozen for all but the flush. */
#ifndef SEP_PMU_PEBS_H
#define SEP_PMU_PEBS_H

#include "cpu.h"

/* These three do nothing unless one of the CPU's counters uses PEBS. */
int sep_pebs_alloc(struct sep_cpu *cpu, int node);
void sep_pebs_free(struct sep_cpu *cpu);
int sep_pebs_claim(struct sep_cpu *cpu);

void sep_pebs_load(struct sep_cpu *cpu);
void sep_pebs_unload(struct sep_cpu *cpu);
/* Turns the records into samples of the current task. @regs is NULL outside the NMI handler. */
void sep_pebs_drain(struct sep_cpu *cpu, struct pt_regs *regs);
/* The same while counters run, with interrupts off. Cheap if there are no records. */
void sep_pebs_flush(struct sep_cpu *cpu);
/* May be asked from any CPU. */
bool sep_pebs_has_records(const struct sep_cpu *cpu);

#endif
