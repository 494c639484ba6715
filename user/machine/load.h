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

/* Call at the beginning and at the end of a period, to add that period to `times`. */
void load_begin(cpu_times *times);
void load_end(cpu_times *times);

/* The same for the sum of all CPUs, which includes those that come and go. `sign` is -1, then 1. */
void load_add_whole(struct cpu_time *time, int64_t sign);

/* What the children that this process has waited for have used. */
struct cpu_time load_of_children(void);
