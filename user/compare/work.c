#include "compare/work.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/benchmarks.h"

#define REMEDY \
	"say how much it did with --work REGEX, sep_work() or --work-calls FUNCTION, or give --same-work"

/* A shorter run is mostly start-up, and too often near a round time by chance. */
#define SHORTEST_FIXED_TIME (100 * MILLISECOND)
/* What starting and ending add to a fixed time. A program that is seen to watch the clock gets
 * more. */
#define NARROW_SLACK(time) (4.0 * MILLISECOND + 0.003 * (time))
#define WIDE_SLACK(time) (MIN(60.0 * MILLISECOND, 0.15 * (time)) + 0.02 * (time))

static bool states_work(const struct recording *recording)
{
	return has_benchmarks(recording) || recording->info.work.thousandths;
}

static unsigned count_runs(const struct runs *runs, bool (*holds)(const struct recording *))
{
	unsigned count = 0;

	for (unsigned i = 0; i < runs_count(runs); i++)
		count += holds(runs->recordings[i]);
	return count;
}

const char *work_unit(const struct runs *runs)
{
	if (count_runs(runs, has_benchmarks) == runs_count(runs))
		return "iteration";
	if (count_runs(runs, has_benchmarks) || count_runs(runs, states_work) < runs_count(runs))
		return NULL;
	return runs->recordings[0]->info.work.served ? "request" : "unit of work";
}

static bool reads_clock(const struct recording *recording)
{
	for_each(location, &recording->locations)
		if (recording->modules.items[location->module].kind == MODULE_VDSO)
			return true;
	return false;
}

static bool is_busy(const struct recording *recording)
{
	return recording->info.conditions.command_time > recording->info.conditions.elapsed / 4;
}

/* The greatest time that a person would choose, such as 0.25 s or 3 s, up to this one. */
static double round_time_below(double time)
{
	double decade = pow(10, floor(log10(time))), step = time < 3 * decade ? decade / 2 : decade;

	return floor(time / step) * step;
}

/* The time that all the runs were evidently told to take, or 0. */
static double fixed_time(const struct runs *runs)
{
	unsigned count = runs_count(runs);
	double shortest = INFINITY;

	for (unsigned i = 0; i < count; i++)
		shortest = MIN(shortest, runs->recordings[i]->info.conditions.elapsed);
	if (shortest < SHORTEST_FIXED_TIME || count_runs(runs, is_busy) <= count / 2)
		return 0;

	double time = round_time_below(shortest);
	bool watches = count_runs(runs, reads_clock) > count / 2;
	double limit = MIN(time + (watches ? WIDE_SLACK(time) : NARROW_SLACK(time)),
			   shortest + 3 * NARROW_SLACK(time));

	for (enum side side = BASE; side < SIDES; side++) {
		const struct recording **each = runs->recordings + runs_first(runs, side);
		unsigned within = 0;

		for (unsigned i = 0; i < runs->counts[side]; i++)
			within += each[i]->info.conditions.elapsed <= limit;
		if (3 * within < 2 * runs->counts[side])
			return 0;
	}
	return time;
}

static char *differing_counts(const struct runs *runs)
{
	const struct run_work *first = &runs->recordings[0]->info.work;

	for (unsigned i = runs_count(runs); first->mentioned && i--;) {
		const struct run_work *other = &runs->recordings[i]->info.work;

		if (other->mentioned && other->mentioned != first->mentioned)
			return g_strdup_printf(
				"the runs did different amounts of work (one printed %s %s, and another %s); " REMEDY,
				text_count(first->mentioned).text, first->mentioned_as,
				text_count(other->mentioned).text);
	}
	return NULL;
}

static bool shows_harness(const struct recording *recording)
{
	return recording->info.work.harness;
}

char *work_obstacle(const struct runs *runs, bool same_work)
{
	if (work_unit(runs) || same_work)
		return NULL;
	if (count_runs(runs, states_work))
		return g_strdup(
			"only some of the runs say how much work they did; record them all in the same way");
	if (count_runs(runs, shows_harness))
		return g_strdup(
			"a harness chose how long to run, and its results could not be read; let it print them as usual, or " REMEDY);
	if (runs->recordings[0]->info.work.served)
		return g_strdup(
			"it is not known how many requests were served; take that from the load's output with --work REGEX, or give --same-work");

	char *differing = differing_counts(runs);
	double time = differing ? 0 : fixed_time(runs);

	return time ? g_strdup_printf(
			      "the program seems to run for a fixed %g s, however fast it is; " REMEDY,
			      time / SECOND)
		    : differing;
}
