/* SPDX-License-Identifier: GPL-2.0 */
/* How a CPU joins a collection and leaves it. */
#ifndef SEP_SETUP_H
#define SEP_SETUP_H

#include "cpu.h"
#include "request.h"

/* Builds CPU @number's counters and ring, from any CPU. NULL if memory is short. */
struct sep_cpu *sep_cpu_create(const struct sep_request *request, unsigned int number,
			       struct sep_ring_control *control, wait_queue_head_t *readers);
/* Takes NULL, or a CPU that is not attached. */
void sep_cpu_destroy(struct sep_cpu *cpu);

/* These two run on the CPU itself, with interrupts off. */
/* Claims the PMU, paused, or else sets cpu->error and cpu->refusal. */
void sep_cpu_attach(struct sep_cpu *cpu);
/* Stops counting, and gives every register its old value. */
void sep_cpu_detach(struct sep_cpu *cpu);

#endif
