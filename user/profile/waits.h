/* What readers make of the hits of a recording that has waits. Private to hits.c. */
#pragma once

#include "profile/kernel_entries.h"

struct wait_reader {
	struct recording *recording;
	const struct filter *filter;
	uint32_t wall_clock; /* its event type; 0 if the recording has no waits */
	struct kernel_entries entries;
};

void wait_reader_init(struct wait_reader *reader, struct recording *recording,
		      const struct filter *filter);
void wait_reader_free(struct wait_reader *reader);

/*
 * If the hit is part of a thread's time, gives it its state and system call, cuts a wait to the
 * filter's times, moves it from the scheduler to the code that waited, and returns true.
 */
bool wait_reader_complete(struct wait_reader *reader, struct hit *hit);
