#include "collect/totals/totals.h"

#include <math.h>

#include "base/clock.h"
#include "collect/totals/cpu_account.h"

#define LEAST_SHARE_NOTED 0.02
/* The sampler and the account are switched one after the other. */
#define LEAST_TIME_NOTED (5 * MILLISECOND)
/* At most: the kernel moves the end of a sleep by this much, to share the timer's interrupt. */
#define MISSED_AT_A_SLEEP (50 * MICROSECOND)
enum { DEVIATIONS = 3 };

#define NO_KNOWN_CAUSE "The cause is not known, so trust shares more than totals."

struct totals {
	struct source source;
	struct cpu_account account;
	bool cpu_returned;
};

static bool totals_enable(struct source *source, bool on, GError **error)
{
	cpu_account_switch(&((struct totals *)source)->account, on);
	return true;
}

static void totals_drain(struct source *source, struct collection *collection)
{
	((struct totals *)source)->cpu_returned |= cpus_count(&collection->returned_cpus) > 0;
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

static char *explain_shortfall(const struct totals *totals, const struct collection *collection,
			       const struct cpu_usage *usage, double gap)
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
	if (totals->cpu_returned)
		return g_strdup(
			"A CPU that comes online cannot be sampled until the kernel has announced it. Bring CPUs online before recording.");
	if (collection->system_wide && usage->interrupts > gap / 2)
		return g_strdup(
			"The timer does not sample interrupts that arrive on an idle CPU. Sampling cycles, on a machine with a PMU, does.");
	if (usage->switches * MISSED_AT_A_SLEEP > gap)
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

static void compare(const struct totals *totals, struct collection *collection,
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
	g_autofree char *cause = is_short ? explain_shortfall(totals, collection, usage, gap)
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
	const struct totals *totals = (void *)source;
	struct cpu_usage usage = cpu_account_read(&totals->account);
	struct timed timed = reducer_timed(collection->reducer);

	keep_modes(&usage, &collection->timing);
	collection->recording->info.cpu_time = usage.time;
	if (!collection->timing.period)
		return;
	collection->recording->info.sampled_time = timed.kept;
	compare(totals, collection, &usage, timed);
}

static void totals_close(struct source *source)
{
	cpu_account_close(&((struct totals *)source)->account);
	g_free(source);
}

struct source *totals_open(struct collection *collection, GError **error)
{
	static const struct source_ops ops = { .enable = totals_enable,
					       .drain = totals_drain,
					       .conclude = totals_conclude,
					       .close = totals_close };
	struct totals *totals = g_new(struct totals, 1);

	*totals = (struct totals){ .source.ops = &ops };
	cpu_account_open(&totals->account, collection);
	return &totals->source;
}

void totals_check_event(struct collection *collection, const char *name, struct event_total total,
			bool per_thread)
{
	struct recording *recording = collection->recording;
	double gap = (double)total.counted - total.sampled;

	/* Each of these has its own note, which says that totals are short. */
	if (recording->info.lost || recording->info.throttled || recording->info.filtered)
		return;
	if (!total.counted || fabs(gap) <= total.pending + LEAST_SHARE_NOTED * total.counted)
		return;

	g_autofree char *cause = gap > 0 && per_thread ? missed_by_threads(collection) : NULL;

	note_add(
		recording, "totals", "The samples of %s add up to %.0f%% of what was counted. %s",
		name, 100.0 * total.sampled / total.counted,
		cause ?: "To see whether the PMU is at fault, run `sudo sepctl doctor --self-test`.");
}
