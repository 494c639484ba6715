/*
 * Processes' own clocks are exact, but a process takes its time with it if it ends and no followed
 * parent waits for it. An inherited counter keeps that time, but stops early in each exit, so
 * the samples from after that are added to it. The clocks are taken unless they fall short of it.
 */
#include "collect/totals/cpu_account.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "collect/procfs.h"
#include "system/file.h"
#include "system/rights.h"

#define HUNDREDTH (10 * MILLISECOND) /* the unit of times in /proc */

double cpu_account_tick(void)
{
	struct timespec tick = { 0 };

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return timespec_ns(tick);
}

static void count_thread(struct cpu_account *account, enum counter_kind kind, uint32_t tid, int cpu)
{
	struct perf_event_attr attr = perf_attributes(
		PERF_TYPE_SOFTWARE,
		kind == SWITCHES ? PERF_COUNT_SW_CONTEXT_SWITCHES : PERF_COUNT_SW_TASK_CLOCK);

	/* A clock that only counts includes the kernel even so, and this needs no rights. */
	attr.exclude_kernel = kind != SWITCHES;
	attr.inherit = true;

	int fd = perf_open(&attr, tid, cpu);

	if (fd >= 0)
		array_push(&account->counters, (struct thread_counter){ .fd = fd, .kind = kind });
}

void cpu_account_open(struct cpu_account *account, const struct collection *collection)
{
	pid_list threads = { 0 };

	account->collection = collection;
	if (collection->system_wide)
		return;
	collection_list_threads(collection, &threads);
	for_each(tid, &threads) {
		count_thread(account, TIME_ANYWHERE, *tid, -1);
		if (collection->rights.kernel)
			count_thread(account, SWITCHES, *tid, -1);
		if (collection->plan->some_cpus)
			for_each_cpu(cpu, &collection->plan->cpus)
				count_thread(account, TIME_ON_CHOSEN_CPUS, *tid, cpu);
	}
	array_free(&threads);
}

void cpu_account_close(struct cpu_account *account)
{
	for_each(counter, &account->counters)
		file_close(&counter->fd);
	array_free(&account->counters);
	array_free(&account->cpus);
}

struct reading {
	struct cpu_account *account;
	int64_t sign;
};

static void add_time(const struct reading *reading, int64_t all, int64_t user, int64_t system)
{
	struct family_time *family = &reading->account->family;

	family->all += reading->sign * all;
	family->user += reading->sign * user;
	family->system += reading->sign * system;
}

static void add_process(void *context, uint32_t pid, bool has_exited)
{
	const struct reading *reading = context;
	struct task_status status;
	clockid_t clock;

	/* A pid that is running again after its exit is another process's. */
	if (clock_getcpuclockid(pid, &clock) || !procfs_read_status(pid, 0, &status) ||
	    (has_exited && status.state != 'Z'))
		return;

	uint64_t children = status.children_user + status.children_system;

	add_time(reading, clock_read(clock) + children * HUNDREDTH,
		 (status.user + status.children_user) * HUNDREDTH,
		 (status.system + status.children_system) * HUNDREDTH);
	reading->account->roundings += children ? 2 : 0;
}

void cpu_account_switch(struct cpu_account *account, bool on)
{
	AS_ROOT;
	const struct collection *collection = account->collection;
	struct reading reading = { .account = account, .sign = on ? -1 : 1 };
	struct cpu_time awaited = load_of_children();

	for_each(counter, &account->counters)
		ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	if (collection->system_wide)
		account->roundings += 2;
	else
		reducer_list_followed(collection->reducer, add_process, &reading);
	if (collection->child)
		add_time(&reading, awaited.busy, awaited.user, awaited.busy - awaited.user);
	if (collection->plan->some_cpus)
		(on ? load_begin : load_end)(&account->cpus);
	else
		load_add_whole(&account->machine, reading.sign);
}

static struct cpu_time sum_cpus(const struct cpu_account *account, unsigned *count)
{
	const struct plan *plan = account->collection->plan;
	struct cpu_time sum = account->machine;

	for_each(time, &account->cpus) {
		if (!cpus_has(&plan->cpus, time - account->cpus.items))
			continue;
		sum.busy += time->busy;
		sum.user += time->user;
		sum.interrupts += time->interrupts;
		sum.stolen += time->stolen;
		*count += time->busy > 0;
	}
	return sum;
}

static double read_counters(const struct cpu_account *account, enum counter_kind kind)
{
	uint64_t sum = 0, count;

	for_each(counter, &account->counters)
		if (counter->kind == kind &&
		    read(counter->fd, &count, sizeof(count)) == sizeof(count))
			sum += count;
	return sum;
}

static struct cpu_usage family_usage(const struct cpu_account *account, double stolen_share)
{
	const struct family_time *family = &account->family;
	double counted = read_counters(account, TIME_ANYWHERE),
	       split = family->user + family->system;
	/* The counter runs on while the hypervisor has the CPU, for a roughly known time. */
	double kept = counted * (1 - stolen_share) +
		      reducer_timed(account->collection->reducer).after_exit;
	bool whole = family->all >= 0.97 * kept;
	struct cpu_usage usage = {
		.time = whole ? family->all : kept,
		.error = whole ? HUNDREDTH * sqrt(account->roundings / 12.0) : 0,
		.kernel_share = split > 0 && family->all >= 0.8 * kept
					? CLAMP(family->system / split, 0, 1)
					: -1,
		.beyond_switches = family->all - kept,
		.switches = read_counters(account, SWITCHES),
	};

	if (account->collection->plan->some_cpus && counted)
		usage.time *= read_counters(account, TIME_ON_CHOSEN_CPUS) / counted;
	return usage;
}

struct cpu_usage cpu_account_read(const struct cpu_account *account)
{
	unsigned count = 0;
	struct cpu_time cpus = sum_cpus(account, &count);
	double busy = MAX(cpus.busy, 1), stolen_share = cpus.stolen / (busy + cpus.stolen);
	struct cpu_usage usage = {
		.time = cpus.busy,
		.error = sqrt(busy * cpu_account_tick()) +
			 HUNDREDTH * sqrt(account->roundings * MAX(count, 1) / 12.0),
		.kernel_share = 1 - cpus.user / busy,
	};

	if (!account->collection->system_wide)
		usage = family_usage(account, stolen_share);
	usage.stolen = usage.time * cpus.stolen / busy;
	usage.interrupts = usage.time * cpus.interrupts / busy;
	return usage;
}
