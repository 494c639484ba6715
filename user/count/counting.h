/* Counting without sampling, through the driver, perf_event or both. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "collect/plan.h"

/* One event in one place. Of the two durations, only the ratio has a meaning. */
struct count {
	uint64_t value; /* as counted, not scaled */
	uint64_t running; /* how long it had a counter */
	uint64_t enabled; /* how long it should have had one */
	bool present; /* it can be counted there */
};

#define ANY_CPU UINT32_MAX

struct counting {
	/* Fill these in. */
	const struct plan *plan;
	pid_t child; /* the command, held before its exec; 0 if none */
	bool by_cpu;
	GPtrArray *notes; /* is given what the reader must know */

	ARRAY(uint32_t) places; /* CPUs, or just ANY_CPU */
	struct count *counts; /* places by events, since the start */
	bool user_only; /* this user may not count in the kernel */

	struct driver *driver;
	ARRAY(struct counter_file) files;
};

/* Opens paused, but for a command's counters, which start at its exec. Close in either case. */
bool counting_open(struct counting *counting, GError **error);
bool counting_enable(struct counting *counting, bool on, GError **error);
/* Brings `counts` up to date. */
bool counting_read(struct counting *counting, GError **error);
void counting_close(struct counting *counting);
typedef struct counting counting_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(counting_t, counting_close)

static inline struct count *counting_at(const struct counting *counting, uint32_t place,
					uint32_t event)
{
	return &counting->counts[(size_t)place * counting->plan->events.count + event];
}

/* A repeated note is kept once. */
void counting_note(struct counting *counting, const char *text);

/* perf_event's part: every event that the driver does not count. */
bool counting_perf_open(struct counting *counting, GError **error);
void counting_perf_enable(struct counting *counting, bool on);
void counting_perf_read(struct counting *counting);
void counting_perf_close(struct counting *counting);
