/* SPDX-License-Identifier: GPL-2.0 */
/* Starting and stopping one CPU's counters: on command, to multiplex, and after the throttle. */
#ifndef SEP_SCHEDULE_H
#define SEP_SCHEDULE_H

#include "cpu.h"

void sep_schedule_init(struct sep_cpu *cpu);
/* Waits for the timer and the throttle's work, once the CPU is detached. */
void sep_schedule_cancel(struct sep_cpu *cpu);
/*
 * Starts or stops counting, and publishes the totals. It runs on that CPU, with interrupts off,
 * and does nothing unless the CPU is attached.
 */
void sep_schedule_update(struct sep_cpu *cpu, bool enabled);

#endif
