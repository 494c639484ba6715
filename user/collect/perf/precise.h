/* Asking perf_event for exact addresses, by PEBS or IBS, and for branch records. */
#pragma once

#include "collect/perf/set.h"

/* Whether the kernel offers PEBS or IBS. */
bool perf_offers_precision(void);

/* Adds what the plan and the event ask for to an otherwise finished request. */
void perf_request_precision(struct perf_event_attr *attr, const struct collection *collection,
			    const struct event *event);
