/* The bytes that were live over the course of a heap recording. */
#pragma once

#include "profile/profile.h"

struct live_interval {
	uint64_t start;
	uint64_t live; /* the most that was seen in it */
	uint64_t calls, bytes; /* allocated in it */
};

typedef ARRAY(struct live_interval) live_intervals;

/* Divides the filter's times into equal intervals of a round length, at most `most` of them. */
bool live_bytes_find(struct run *run, const struct filter *filter, uint32_t most,
		     live_intervals *intervals, GError **error);
