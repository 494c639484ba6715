#include "compare/work.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "compare/compare.h"
#include "profile/benchmarks.h"

#define REMEDY \
	"say how much it did with --work REGEX, sep_work() or --work-calls FUNCTION, or give --same-work"

/* A shorter run is mostly start-up, and too often near a round time by chance. */
#define SHORTEST_FIXED_TIME (100 * MILLISECOND)
/* What starting and ending add to a fixed time. */
#define SLACK(time) (4.0 * MILLISECOND + 0.003 * (time))
/* Fewer samples of the clock do not show for how long it was watched. */
#define FEWEST_READINGS 20
/* So few iterations are a solver's way to its answer, and not the size of its task. */
#define FEW_ITERATIONS 100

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

static bool shows_timer(const struct recording *recording)
{
	return recording->names.timer_states.count > 1;
}

/* A program may print the results of another, and then they never vary. */
static bool quotes_results(const struct runs *runs)
{
	const struct recording *first = runs->recordings[0];

	if (runs_count(runs) < 2 * FEWEST_RUNS || !has_benchmarks(first) ||
	    count_runs(runs, shows_timer))
		return false;
	for (unsigned i = 1; i < runs_count(runs); i++) {
		const struct recording *other = runs->recordings[i];

		if (other->measurements.count != first->measurements.count)
			return false;
		for (uint32_t row = 1; row < first->measurements.count; row++)
			if (other->measurements.items[row].picoseconds !=
			    first->measurements.items[row].picoseconds)
				return false;
	}
	return true;
}

const char *work_unit(const struct runs *runs, bool same_work)
{
	if (same_work || quotes_results(runs))
		return NULL;
	if (count_runs(runs, has_benchmarks) == runs_count(runs))
		return "iteration";
	if (count_runs(runs, has_benchmarks) || count_runs(runs, states_work) < runs_count(runs))
		return NULL;
	return runs->recordings[0]->info.work.served ? "request" : "unit of work";
}

struct readings {
	const struct recording *recording;
	double first, last, count;
};

static bool is_in_vdso(const struct recording *recording, const struct location *location)
{
	return recording->modules.items[location->module].kind == MODULE_VDSO;
}

static void find_readings(void *context, const struct sample *samples, size_t count)
{
	struct readings *readings = context;
	const struct recording *recording = readings->recording;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		uint32_t location = recording->points.items[sample->point].location;

		if (!is_in_vdso(recording, &recording->locations.items[location]))
			continue;
		readings->first = MIN(readings->first, sample->time);
		readings->last = MAX(readings->last, sample->time);
		readings->count++;
	}
}

/* Whether it took this time; or, after a slow start, kept reading the clock for this long. */
static bool lasts(const struct recording *recording, double time)
{
	struct readings readings = { recording, INFINITY };

	if (recording->info.conditions.elapsed <= time + SLACK(time))
		return true;
	for_each(location, &recording->locations) {
		if (is_in_vdso(recording, location)) {
			recording_scan(recording, find_readings, &readings, NULL);
			break;
		}
	}

	double span = readings.last - readings.first;

	return readings.count >= FEWEST_READINGS && span <= time + SLACK(time) &&
	       span >= time * (1 - 6 / readings.count) - SLACK(time);
}

static bool is_busy(const struct recording *recording)
{
	return recording->info.conditions.command_time > recording->info.conditions.elapsed / 10;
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

	for (enum side side = BASE; side < SIDES; side++) {
		const struct recording **each = runs->recordings + runs_first(runs, side);
		unsigned within = 0;

		for (unsigned i = 0; i < runs->counts[side]; i++)
			within += lasts(each[i], time);
		if (2 * within < runs->counts[side])
			return 0;
	}
	return time;
}

static char *differing_counts(const struct runs *runs)
{
	const struct run_work *first = &runs->recordings[0]->info.work;

	for (unsigned i = runs_count(runs); first->mentioned && i--;) {
		const struct run_work *other = &runs->recordings[i]->info.work;

		bool converged = MAX(first->mentioned, other->mentioned) < FEW_ITERATIONS &&
				 !g_ascii_strncasecmp(first->mentioned_as, "iter", 4);

		if (other->mentioned && other->mentioned != first->mentioned && !converged)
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
	if (same_work || work_unit(runs, false) || quotes_results(runs))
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
