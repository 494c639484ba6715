/* SPDX-License-Identifier: GPL-2.0 */
/* Keeping interrupts from taking over a CPU. */
#ifndef SEP_THROTTLE_H
#define SEP_THROTTLE_H

#include "cpu.h"

/* These two are for the NMI handler only. */
/* Charges for the latest interrupts, of which this one began at @entered, and may stop counters. */
void sep_throttle_review(struct sep_cpu *cpu, u64 entered);
/* Stops the counters for @gap_ns. */
void sep_throttle_begin(struct sep_cpu *cpu, u64 gap_ns);

/* Records the gap, while the counters are still stopped. */
void sep_throttle_end(struct sep_cpu *cpu, u64 now);

#endif
