/*
 * Divides each followed thread's time between running, blocked and runnable. Every moment from
 * RECORD_WAITS_BEGIN to RECORD_WAITS_END at which the thread exists goes to exactly one of them,
 * so the three add up to the time observed whatever else is lost. Private to reduce/.
 */
#pragma once

#include "reduce/record.h"

enum thread_state {
	STATE_UNKNOWN, /* it has not been switched since observing began */
	STATE_RUNNING,
	STATE_BLOCKED,
	STATE_RUNNABLE,
	STATE_GONE,
};

/* Part of each task. It begins zeroed. */
struct thread_clock {
	enum thread_state state;
	uint64_t since;
	uint64_t ran; /* time on a CPU that is not written yet */
	struct sample wait; /* where it left the CPU; `point` is 0 if that is not known */
	struct sample last_sample; /* on a CPU */
	uint64_t woken_at; /* while it was still on the CPU */
	uint32_t cpu;
	bool lacks_call, lacks_callers; /* `wait` came from a lean sample */
	bool woken_early; /* before it had left the CPU */
	bool looked_at, looked_busy; /* in /proc, during this wait */
};

struct reducer;
struct task;

/* Takes the records of switches, wake-ups and waits. */
void waits_take(struct reducer *reducer, const struct record *record);
/* Does tasks_update, keeping the clocks. */
void waits_update_tasks(struct reducer *reducer, const struct record *record);
/* Charges the time that a thread has run to where it was sampled. */
void waits_sampled(struct reducer *reducer, struct task *task, const struct record *record,
		   const struct sample *sample);
