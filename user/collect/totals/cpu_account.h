/* The kernel's own account of the CPU time of what a collection follows, while sampling is on. */
#pragma once

#include "collect/source.h"
#include "machine/load.h"

/* What processes, and the children that they have waited for, have used. */
struct family_time {
	int64_t all;
	int64_t user, system; /* the kernel splits it by its tick */
};

enum counter_kind { TIME_ANYWHERE, TIME_ON_CHOSEN_CPUS, SWITCHES };

struct thread_counter {
	int fd;
	enum counter_kind kind;
};

/* A zeroed one is ready to be opened. */
struct cpu_account {
	const struct collection *collection;
	cpu_times cpus; /* with -C */
	struct cpu_time machine; /* without */
	struct family_time family;
	ARRAY(struct thread_counter) counters;
	uint64_t roundings; /* how many figures were read in hundredths of a second */
};

struct cpu_usage {
	double time;
	double error; /* from rounding and ticks: one standard deviation */
	double kernel_share; /* negative if it is not known */
	double stolen, interrupts; /* on the same CPUs, in proportion */
	double beyond_switches; /* charged to threads while perf_event did not see them run */
	double switches; /* 0 without the right to count them */
};

void cpu_account_open(struct cpu_account *account, const struct collection *collection);
void cpu_account_close(struct cpu_account *account);

/* Call at the beginning and at the end of each period of sampling. */
void cpu_account_switch(struct cpu_account *account, bool on);
struct cpu_usage cpu_account_read(const struct cpu_account *account);

/* The time between the kernel's ticks. */
double cpu_account_tick(void);
