/*
 * Completes perf_event's stack copies, which end just short of 64 KB, or at the first page that was
 * never touched. A BPF program on the events copies the rest at the moment of the sample.
 */
#pragma once

#include "collect/perf/set.h"

struct deep_stacks;

/*
 * For an open set, which must outlive it. NULL if the set copies no whole stacks, or BPF is not to
 * be had, as without root. The functions below accept that.
 */
struct deep_stacks *deep_stacks_open(const struct perf_set *set);
void deep_stacks_free(struct deep_stacks *deep);

/* Takes every sample of those events, in each CPU's order. A longer copy lasts until the next. */
void deep_stacks_extend(struct deep_stacks *deep, struct record *record);

/* Call after each perf_set_drain, which may have opened events anew. */
void deep_stacks_follow_cpus(const struct deep_stacks *deep);
