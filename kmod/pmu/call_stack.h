/* SPDX-License-Identifier: GPL-2.0 */
/* Branch records in call-stack mode belong to a task, so they are put aside while it is away. */
#ifndef SEP_PMU_CALL_STACK_H
#define SEP_PMU_CALL_STACK_H

#include "cpu.h"

int sep_call_stacks_alloc(void);
void sep_call_stacks_free(void);
/* Puts aside the records of @prev, and brings back those of @next. Interrupts are off. */
void sep_call_stack_switch(struct sep_cpu *cpu, struct task_struct *prev, struct task_struct *next);

#endif
