/* Each wake-up, and whether a thread or an interrupt made it. A zeroed one does nothing. */
#pragma once

#include "collect/perf/set.h"

enum wake_trace { TRACE_WAKING, TRACE_RAISE, TRACE_SOFTIRQ, TRACE_POLLED, WAKE_TRACES };

struct wakes {
	struct perf_set set;
	struct reducer *reducer;
	uint64_t ids[WAKE_TRACES];
	uint32_t offsets[WAKE_TRACES]; /* of the field that matters in each one's records */
	ARRAY(struct delivery) by_cpu;
};

/* Fills in the streams of the set, which the caller then opens. Returns why not, or NULL. */
const char *wakes_request(struct wakes *wakes, const struct collection *collection);
void wakes_close(struct wakes *wakes);

/* Gives the reducer a RECORD_WAKE for each. */
void wakes_drain(struct wakes *wakes, struct collection *collection);
