/*
 * Lengthens perf_event's stack copies past their limit of just under 64 KB. A small BPF program on
 * the sampling events copies the rest of a deep stack at the moment of the sample. It learns where
 * each thread's stack ends from that thread's shallower samples.
 */
#pragma once

#include "collect/perf_set.h"

struct deep_stacks;

/* NULL where BPF is not to be had, as without root: deep stacks are then marked as cut. */
struct deep_stacks *deep_stacks_new(void);
void deep_stacks_free(struct deep_stacks *deep);

void deep_stacks_attach(const struct deep_stacks *deep, const struct perf_set *set);

/* Takes every sample of those events, in each CPU's order. A longer copy lasts until the next. */
void deep_stacks_extend(struct deep_stacks *deep, struct record *record);
