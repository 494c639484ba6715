#include "collect/totals/totals.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/procfs.h"
#include "collect/scope.h"
#include "machine/load.h"
#include "system/file.h"
#include "system/rights.h"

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

/*
 * The kernel's own account of the CPU time of what a collection follows, while sampling is on.
 * Processes' own clocks are exact, but a process takes its time with it if it ends and no followed
 * parent waits for it. An inherited counter keeps that time, but stops early in each exit, so
 * the samples from after that are added to it. The clocks are taken unless they fall short of it.
 */
struct cpu_account {
	struct source source;
	const struct collection *collection;
	cpu_times cpus; /* with -C */
	struct cpu_time machine; /* without */
	struct family_time family;
	ARRAY(struct thread_counter) counters;
	uint64_t roundings; /* how many figures were read in hundredths of a second */
	int64_t sign; /* of the reading in hand: -1 as sampling begins, 1 as it ends */
	bool cpu_returned;
};

struct cpu_usage {
	double time;
	double error; /* from rounding and ticks: one standard deviation */
	double kernel_share; /* negative if it is not known */
	double stolen, interrupts; /* on the same CPUs, in proportion */
	double beyond_switches; /* charged to threads while perf_event did not see them run */
	double switches; /* 0 without the right to count them */
};

#define HUNDREDTH (10 * MILLISECOND) /* the unit of times in /proc */

/* The time between the kernel's ticks. */
static double cpu_account_tick(void)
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

static void count_threads(struct cpu_account *account)
{
	const struct collection *collection = account->collection;
	pid_list threads = { 0 };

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

static void add_time(struct cpu_account *account, int64_t all, int64_t user, int64_t system)
{
	account->family.all += account->sign * all;
	account->family.user += account->sign * user;
	account->family.system += account->sign * system;
}

static void add_process(void *context, uint32_t pid, bool has_exited)
{
	struct cpu_account *account = context;
	struct task_status status;
	clockid_t clock;

	/* A pid that is running again after its exit is another process's. */
	if (clock_getcpuclockid(pid, &clock) || !procfs_read_status(pid, 0, &status) ||
	    (has_exited && status.state != 'Z'))
		return;

	uint64_t children = status.children_user + status.children_system;

	add_time(account, clock_read(clock) + children * HUNDREDTH,
		 (status.user + status.children_user) * HUNDREDTH,
		 (status.system + status.children_system) * HUNDREDTH);
	account->roundings += children ? 2 : 0;
}

static bool totals_enable(struct source *source, bool on, GError **error)
{
	AS_ROOT;
	struct cpu_account *account = (void *)source;
	const struct collection *collection = account->collection;
	struct cpu_time awaited = load_of_children();

	account->sign = on ? -1 : 1;
	for_each(counter, &account->counters)
		ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	if (collection->system_wide)
		account->roundings += 2;
	else
		reducer_list_followed(collection->reducer, add_process, account);
	if (collection->child && !collection->plan->command_is_load)
		add_time(account, awaited.busy, awaited.user, awaited.busy - awaited.user);
	if (collection->plan->some_cpus)
		load_add(&account->cpus, account->sign);
	else
		load_add_whole(&account->machine, account->sign);
	return true;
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

static struct cpu_usage cpu_account_read(const struct cpu_account *account)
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

#define LEAST_SHARE_NOTED 0.02
/* The sampler and the account are switched one after the other. */
#define LEAST_TIME_NOTED (5 * MILLISECOND)
/* The kernel moves the end of a sleep by up to this much, to share the timer's interrupt. */
#define MISSED_AT_A_SLEEP (50 * MICROSECOND)
enum { DEVIATIONS = 3 };

#define NO_KNOWN_CAUSE "The cause is not known, so trust shares more than totals."

static void totals_drain(struct source *source, struct collection *collection)
{
	((struct cpu_account *)source)->cpu_returned |= cpus_count(&collection->returned_cpus) > 0;
}

static char *missed_by_threads(const struct collection *collection)
{
	if (collection->rights.per_cpu)
		return g_strdup(
			"With --stacks lbr, each thread's last part of a period is missed, and so all of a short one. Shorten the period, or use -g.");
	return g_strdup_printf(
		"With these rights, each thread's last part of a period is missed, and so all of a short one. %s.",
		perf_rights_remedy());
}

static char *explain_shortfall(const struct cpu_account *account,
			       const struct collection *collection, const struct cpu_usage *usage,
			       double gap)
{
	const struct recording *recording = collection->recording;
	const struct timing *timing = &collection->timing;
	double threads = reducer_timed(collection->reducer).ended_threads;

	if ((double)recording->info.lost * timing->period > gap / 2)
		return g_strdup("Its samples were lost: see the note on those.");
	if (collection->side_band_lost)
		return g_strdup("The collector fell behind: see the note on that.");
	if (timing->user != timing->kernel && usage->kernel_share < 0)
		return g_strdup_printf(
			"The kernel's figure includes time in %s, which was not sampled. %s.",
			timing->user ? "the kernel" : "user code",
			collection->rights.kernel ? "Leave out :u and :k" : perf_rights_remedy());
	if (recording->info.throttled)
		return g_strdup("Sampling was throttled: see the note on that.");
	if (timing->per_thread && threads * timing->period > gap / 2)
		return missed_by_threads(collection);
	if (!timing->kernel && threads * cpu_account_tick() > gap && threads > 1 &&
	    usage->time < 10 * threads * cpu_account_tick())
		return g_strdup_printf(
			"Only user code was sampled, and the kernel counts most of a short process's own system time as user time. %s.",
			collection->rights.kernel ? "Leave out :u" : perf_rights_remedy());
	if (!collection->rights.per_cpu && usage->beyond_switches > gap / 2)
		return g_strdup_printf(
			"With these rights, set-user-ID programs are not sampled, nor the time that waking a thread takes. %s.",
			perf_rights_remedy());
	if (account->cpu_returned)
		return g_strdup(
			"A CPU that comes online cannot be sampled until the kernel has announced it. Bring CPUs online before recording.");
	if (collection->system_wide && usage->interrupts > gap / 2)
		return g_strdup(
			"The timer does not sample interrupts that arrive on an idle CPU. Sampling cycles, on a machine with a PMU, does.");
	if (usage->switches * MISSED_AT_A_SLEEP > gap / 2)
		return g_strdup(
			"Its threads sleep often, and the timer misses the time around each sleep: the CPU's going idle and waking, which the kernel charges to the thread. To see what sleeps, record with --off-cpu.");
	if (timing->may_skip)
		return g_strdup("At this rate the timer skips periods. Use a lower rate.");
	return NULL;
}

static const char *explain_excess(const struct cpu_usage *usage, double gap)
{
	if (usage->stolen > gap / 2)
		return "The timer ran on while the hypervisor gave the CPU to others. Shares still hold; for totals, use a machine with CPUs of its own.";
	if (usage->interrupts > gap / 2)
		return "Samples include the interrupts that arrived while a thread ran, which the kernel accounts for apart. Look for them under the kernel's functions.";
	return NULL;
}

/* Leaves the part in the modes that were sampled. */
static void keep_modes(struct cpu_usage *usage, const struct timing *timing)
{
	if (timing->user == timing->kernel || usage->kernel_share < 0)
		return;

	double tick = cpu_account_tick(), share = usage->kernel_share;

	/* A running process's split is read in hundredths of a second. */
	usage->error += sqrt(tick * (usage->time * share * (1 - share) + tick)) + 3 * MILLISECOND;
	usage->time *= timing->kernel ? share : 1 - share;
}

static void compare(const struct cpu_account *account, struct collection *collection,
		    const struct cpu_usage *usage, struct timed timed)
{
	double sampled = timed.kept;
	const struct timing *timing = &collection->timing;
	double gap = fabs(usage->time - sampled - timed.before_exec),
	       larger = MAX(usage->time, sampled);
	double error = hypot(sqrt(larger * timing->period), usage->error);

	if (gap <= MAX(DEVIATIONS * error + LEAST_TIME_NOTED, LEAST_SHARE_NOTED * larger)) {
		if (!timing->per_thread && !collection->system_wide &&
		    (double)collection->recording->info.lost * timing->period >
			    2 * gap + DEVIATIONS * error)
			note_add(
				collection->recording, "lost",
				"Most of the lost samples were of other processes, which share the buffers: those kept add up to the CPU time that the kernel counted.");
		return;
	}

	bool is_short = sampled + timed.before_exec < usage->time;
	g_autofree char *cause = is_short ? explain_shortfall(account, collection, usage, gap)
					  : g_strdup(explain_excess(usage, gap));

	/* Of all CPUs and of one mode, the kernel has no exact figure. */
	if (!cause && (collection->system_wide || timing->user != timing->kernel))
		cause = g_strdup(
			"The kernel estimates this figure at its tick, which misjudges work that keeps in step with it. The samples do not.");
	if (is_short)
		note_add(
			collection->recording, "totals",
			"%.0f%% of the CPU time has no samples: they add up to %.3f s, and the kernel counted %.3f s. %s",
			100 * gap / usage->time, sampled / SECOND, usage->time / SECOND,
			cause ?: NO_KNOWN_CAUSE);
	else
		note_add(
			collection->recording, "totals",
			"The samples add up to %.3f s, but the kernel counted %.3f s of CPU time. %s",
			sampled / SECOND, usage->time / SECOND, cause ?: NO_KNOWN_CAUSE);
}

static void totals_conclude(struct source *source, struct collection *collection)
{
	const struct cpu_account *account = (void *)source;
	struct cpu_usage usage = cpu_account_read(account);
	struct timed timed = reducer_timed(collection->reducer);

	keep_modes(&usage, &collection->timing);
	collection->recording->info.cpu_time = usage.time;
	if (!collection->timing.period)
		return;
	collection->recording->info.sampled_time = timed.kept;
	compare(account, collection, &usage, timed);
}

static void totals_close(struct source *source)
{
	struct cpu_account *account = (void *)source;

	for_each(counter, &account->counters)
		file_close(&counter->fd);
	array_free(&account->counters);
	array_free(&account->cpus);
	g_free(source);
}

struct source *totals_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .enable = totals_enable,
					       .drain = totals_drain,
					       .conclude = totals_conclude,
					       .close = totals_close };

	/* The kernel keeps no account that covers just what is kept then. */
	if (scope_is_narrowed(collection->plan))
		return NULL;

	struct cpu_account *account = g_new(struct cpu_account, 1);

	*account = (struct cpu_account){ .source.ops = &ops, .collection = collection };
	if (!collection->system_wide)
		count_threads(account);
	return &account->source;
}

void totals_check_event(struct collection *collection, const char *name, struct event_total total,
			bool per_thread)
{
	struct recording *recording = collection->recording;
	double gap = (double)total.counted - total.sampled;

	/* Each of these has its own note, which says that totals are short. */
	if (recording->info.lost || recording->info.throttled)
		return;
	if (!total.counted || fabs(gap) <= total.pending + LEAST_SHARE_NOTED * total.counted)
		return;

	g_autofree char *cause = gap > 0 && per_thread ? missed_by_threads(collection) : NULL;

	note_add(
		recording, "totals",
		"The samples of %s add up to %.0f%% of the %s that were counted. %s", name,
		100.0 * total.sampled / total.counted, text_count(total.counted).text,
		cause ?: "To see whether the PMU is at fault, run `sudo sepctl doctor --self-test`.");
}
