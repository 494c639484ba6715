/* What to ask of perf_event for one of the plan's events. */
#pragma once

#include "collect/perf/set.h"

/* Adds the parts of a sample that give a stack in the chosen way. */
void perf_request_stacks(struct perf_event_attr *attr, enum stack_mode stacks);

/* Everything but the period of a timer, which timer.h draws. */
struct perf_event_attr perf_request(const struct collection *collection, const struct event *event,
				    unsigned core_type);

/* The size of ring that holds the plan's samples between drains. */
uint64_t perf_request_ring_size(const struct plan *plan);

/* Why the event could not be opened, from errno, and what to do about it. */
void perf_request_explain(const struct event *event, GError **error);
