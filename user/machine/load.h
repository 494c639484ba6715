/* How each CPU has spent its time, from /proc/stat: good to a tick of 10 ms. */
#pragma once

#include "base/array.h"

struct cpu_time {
	uint64_t busy;
	uint64_t user, interrupts; /* parts of that */
	uint64_t stolen; /* the hypervisor ran something else */
	int64_t unpaired; /* readings, since it was offline at one end of a period */
};

/* Indexed by CPU. */
typedef ARRAY(struct cpu_time) cpu_times;

/* Adds a period to `times`: call with a `sign` of -1 at its beginning, and of 1 at its end. */
void load_add(cpu_times *times, int64_t sign);
/* The same for the sum of all CPUs, which includes those that come and go. */
void load_add_whole(struct cpu_time *time, int64_t sign);

/* What the children that this process has waited for have used. */
struct cpu_time load_of_children(void);
