/* Counting without sampling, through the driver, perf_event or both. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "collect/plan.h"

/* One event on one CPU, or on any. Of the two durations, only the ratio has a meaning. */
struct count {
	uint64_t value; /* as counted, not scaled */
	uint64_t running; /* how long it had a counter */
	uint64_t enabled; /* how long it should have had one */
	bool present; /* it can be counted there */
};

#define ANY_CPU UINT32_MAX

struct counting {
	const struct plan *plan;
	pid_t child; /* the command, held before its exec; 0 if none */
	bool by_cpu;
	GPtrArray *notes; /* is given what the reader must know */

	ARRAY(uint32_t) cpus; /* or just ANY_CPU */
	struct count *counts; /* CPUs by events, since the start */
	bool user_only; /* this user may not count in the kernel */

	int cgroup; /* the directory of the plan's, or -1 */
	struct driver *driver;
	ARRAY(struct counter_file) files;
};

static inline struct count *counting_at(const struct counting *counting, uint32_t position,
					uint32_t event)
{
	return &counting->counts[(size_t)position * counting->plan->events.count + event];
}

/* One run of `sepctl stat`. */
struct counted_run {
	const struct plan *plan;
	bool by_cpu;
	uint64_t interval; /* between calls of `take`; 0 for one call, at the end */
	/* `elapsed` is since the start, as the counts are. */
	void (*take)(void *context, const struct counting *counting, uint64_t elapsed);
	void *context;
	GPtrArray *notes;

	int status; /* the command's */
	int signal; /* as in struct launch: sepctl should die by it */
	bool interrupted;
};

/* Starts the command, counts until the end, and hands everything back. */
bool counted_run(struct counted_run *run, GError **error);
