/* SPDX-License-Identifier: GPL-2.0 */
/* Last-branch records: Intel's legacy and architectural kinds, and AMD's LbrV2. */
#ifndef SEP_PMU_LBR_H
#define SEP_PMU_LBR_H

#include "cpu.h"

#define SEP_WANT_LBR (SEP_WANT_BRANCHES | SEP_WANT_CALL_STACK)

/* These four do nothing unless the collection wants branch records. */
int sep_lbr_claim(struct sep_cpu *cpu);
void sep_lbr_start(const struct sep_cpu *cpu);
void sep_lbr_stop(const struct sep_cpu *cpu);
/* A debug exception switches Intel's records off. This then forgets them, and starts them again. */
void sep_lbr_revive(const struct sep_cpu *cpu);

/* Forgets the branches so far, in one write. Not for a call stack. */
void sep_lbr_cut(const struct sep_pmu *pmu);

/* Newest first. Returns how many there were. */
unsigned int sep_lbr_read(const struct sep_pmu *pmu, struct sep_branch *branches,
			  unsigned int most);
/* Replaces all the records. */
void sep_lbr_write(const struct sep_pmu *pmu, const struct sep_branch *branches,
		   unsigned int count);

#endif
