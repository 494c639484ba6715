/* How each CPU has spent its time, from /proc/stat: good to a tick of 10 ms. */
#pragma once

#include "base/array.h"

struct cpu_time {
	uint64_t busy;
	uint64_t user, interrupts; /* parts of that */
	uint64_t stolen; /* the hypervisor ran something else */
};

/* Indexed by CPU. */
typedef ARRAY(struct cpu_time) cpu_times;

/* Call at the beginning and at the end of a period, to add that period to `times`. */
void load_begin(cpu_times *times);
void load_end(cpu_times *times);
