/* The bytes that were live over the course of a heap recording. */
#pragma once

#include "profile/profile.h"

/* A time at which the bytes that are live in a part of the heap changed. */
struct live_step {
	uint64_t time;
	uint32_t part;
	uint64_t most, after; /* the most that were live since the part's last step; those left */
	uint64_t calls, bytes; /* allocated since then */
};

typedef ARRAY(struct live_step) live_steps;
typedef uint32_t live_part_of(void *context, const struct hit *hit);

/* In order of time, from the start whatever the filter says. With no `part_of`, all is part 0. */
bool live_steps_find(struct run *run, const struct filter *filter, live_part_of *part_of,
		     void *context, live_steps *steps, GError **error);

struct live_interval {
	uint64_t start;
	uint64_t live; /* the most that was seen in it */
	uint64_t calls, bytes; /* allocated in it */
};

typedef ARRAY(struct live_interval) live_intervals;

/* Divides the filter's times into equal intervals of a round length, at most `most` of them. */
bool live_bytes_find(struct run *run, const struct filter *filter, uint32_t most,
		     live_intervals *intervals, GError **error);
