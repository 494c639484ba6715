/* The reducer itself, for reducer.c and waits.c, and for the heap source, which has no records. */
#pragma once

#include "reduce/ahead.h"
#include "reduce/changed_code.h"
#include "reduce/locate.h"
#include "reduce/paths.h"
#include "reduce/queue.h"
#include "reduce/reducer.h"
#include "reduce/stacks/stack.h"

struct reducer {
	struct recording *recording;
	uint64_t origin;
	struct queue queue;
	struct tasks tasks;
	struct module_set *modules;
	struct locator locator;
	uint32_t mark; /* of threads that have none of their own */
	struct stack_store *stacks;
	struct ahead ahead;
	const struct scouted_stack *scouted; /* of the sample in hand, or NULL */
	struct changed_code *changed_code;
	struct path_keeper paths;
	struct feeder *feeder;
	bool borrowing; /* the feeder's samples go through the queue, for `ahead` to see */
	struct {
		void (*call)(void *context);
		void *context;
		uint64_t due;
	} relief;
	uint64_t kept;
	uint32_t own_pid;
	struct cpus busy_cpus;
	uint32_t timed_event_type;
	struct timed timed;
	reducer_observer *observe;
	void *observer;
	struct {
		uint32_t wall_clock; /* its event type */
		uint32_t interrupt; /* its row of `threads`, as a waker */
		uint32_t depth; /* see reducer_take_wait_depth */
		bool observing, with_wakes;
	} waits;
};

static inline uint32_t reducer_mark_of(const struct reducer *reducer, const struct task *task)
{
	return task->marks.count ? *array_last(&task->marks) : reducer->mark;
}

/* The stored form of a record with a sample, on a followed thread. */
struct sample reducer_sample(struct reducer *reducer, struct task *task,
			     const struct record *record);
