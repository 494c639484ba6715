/* What the parts of the reducer share. Private to reduce/. */
#pragma once

#include "reduce/data.h"
#include "reduce/modules.h"
#include "reduce/queue.h"
#include "reduce/reducer.h"
#include "reduce/repeats.h"
#include "reduce/stacks/stack.h"
#include "reduce/tasks.h"

/* A point that a location, an event type and flags are enough to find. */
struct recent_point {
	uint32_t offset, module;
	uint16_t event_type, flags;
	uint32_t row;
};

struct recent_points {
	struct recent_point *slots;
	uint32_t count; /* a power of two */
};

struct reducer {
	struct recording *recording;
	uint64_t origin;
	struct queue queue;
	struct tasks tasks;
	struct module_set *modules;
	struct space kernel; /* its modules and generated code */
	struct space kernel_image; /* shows wherever those do not */
	uint32_t mark; /* of threads that have none of their own */
	struct stack_store *stacks;
	ARRAY(struct image_span) spans; /* by module */
	struct recent_points recent_points; /* made once there are enough points to repay it */
	struct checked_page *checked_pages; /* see reduce/changed_code.c */
	struct feeder *feeder;
	struct repeats repeats;
	uint64_t kept;
	uint32_t timed_event_type;
	struct timed timed;
	reducer_observer *observe;
	void *observer;
	struct {
		uint32_t wall_clock; /* its event type */
		uint32_t interrupt; /* its row of `threads`, as a waker */
		uint32_t depth; /* see reducer_take_wait_depth */
		uint64_t rolled_off; /* the fact of that name */
		bool observing, with_wakes;
	} waits;
};

/* The mapping that holds a user or kernel address, with its module settled; or NULL. */
const struct mapping *reducer_mapping(struct reducer *reducer, struct program *program,
				      uint64_t address);
/* The row of `locations` for an address, with LOCATION_ flags. */
uint32_t reducer_locate(struct reducer *reducer, struct program *program, uint64_t address,
			uint16_t flags);

/* The row of `points` for a sample. */
uint32_t point_of(struct reducer *reducer, struct program *program,
		  const struct sample_record *sample);

static inline uint32_t reducer_mark_of(const struct reducer *reducer, const struct task *task)
{
	return task->marks.count ? *array_last(&task->marks) : reducer->mark;
}

/* The stored form of a record with a sample, on a followed thread. */
struct sample reducer_sample(struct reducer *reducer, struct task *task,
			     const struct record *record);
