#include "compare/history.h"

#include <math.h>

#include "analyse/statistics.h"
#include "analyse/steps.h"
#include "compare/work.h"

/* Of a total. Figures that are printed with three digits can agree more closely than they are
 * known. */
#define LEAST_NOISE 0.002
/* A function is named for a shift if it explains this much of it. */
#define LEAST_EXPLAINED 0.25
/* The commits on each side of a shift that are searched for it. */
enum { NEIGHBOURS = 8 };

/* The median of some runs, or NAN. Without `totals`, of their elapsed times. */
static double median_of(const struct matched_benchmark *benchmark, const struct total *totals,
			unsigned first, unsigned end)
{
	g_autofree double *values = g_new(double, end - first);
	unsigned count = 0;

	for (unsigned i = first; i < end; i++) {
		struct work work = benchmark->works[i];

		if (totals ? work.amount : work.elapsed)
			values[count++] = totals ? totals[i].weight / work.amount : work.elapsed;
	}
	return count ? statistics_median(values, count) : NAN;
}

static void add_series(struct history *history, const struct matched_benchmark *benchmark,
		       const struct column *column, const struct total *totals)
{
	struct series series = { benchmark->name, column->name, column->unit,
				 g_new(double, history->commit_count) };

	for (unsigned i = 0; i < history->commit_count; i++) {
		const struct commit *commit = &history->commits[i];

		series.values[i] = median_of(benchmark, totals, commit->first_run,
					     commit->first_run + commit->run_count)
					   ?: NAN;
	}
	array_push(&history->series, series);
}

/* `column` has the rows to choose from, and the commits from `first` to `end` have no other shift.
 */
static void name_function(const struct history *history, struct shift *shift, uint32_t column,
			  unsigned first, unsigned end)
{
	const struct matches *matches = &history->matches;
	const struct matched_benchmark *benchmark = matches_benchmark(matches, column);
	const struct commit *commits = history->commits;
	size_t runs = history->profile->runs.count;
	unsigned from = commits[first].first_run, at = commits[shift->commit].first_run,
		 to = commits[end - 1].first_run + commits[end - 1].run_count;
	const struct total *totals = &matches->column_totals.items[column * runs];
	double whole = median_of(benchmark, totals, from, at) * shift->percent / 100;

	for (uint32_t row = 0; row < matches->rows.count; row++) {
		if (matches->rows.items[row].column != column)
			continue;
		totals = &matches->totals.items[row * runs];

		const struct identity *identity =
			&matches->identities.functions.items[matches->rows.items[row].identity];
		double part = (median_of(benchmark, totals, at, to) -
			       median_of(benchmark, totals, from, at)) /
			      whole;

		if (!(isfinite(part) && part > MAX(shift->explained, LEAST_EXPLAINED)))
			continue;
		shift->explained = part;
		shift->function = matches_text(matches, identity->name);
		shift->module = matches_text(matches, identity->module);
	}
	shift->explained = MIN(shift->explained, 1);
}

static void find_shifts(struct history *history, uint32_t number)
{
	const struct matches *matches = &history->matches;
	unsigned count = history->commit_count;
	g_autofree double *logarithms = g_new(double, count);
	/* Elapsed time is explained by CPU time. */
	uint32_t column = number < matches->columns.count ? number
			  : matches->cpu_time == UINT32_MAX
				  ? UINT32_MAX
				  : (number - matches->columns.count) * matches->event_count +
					    matches->cpu_time;
	series_steps steps = { 0 };

	for (unsigned i = 0; i < count; i++)
		logarithms[i] = log(history->series.items[number].values[i]);
	steps_find(logarithms, count, history->risk / history->series.count, LEAST_NOISE, &steps);
	for_each(step, &steps) {
		double reach = estimate_reach((struct estimate){ 0, step->error, count - 1 },
					      history->risk);
		struct shift shift = { step->at, number, 100 * expm1(step->size),
				       100 * expm1(step->size - reach),
				       100 * expm1(step->size + reach) };
		unsigned first = step == steps.items ? 0 : step[-1].at;
		unsigned end = step == array_last(&steps) ? count : step[1].at;

		if (column != UINT32_MAX)
			name_function(history, &shift, column,
				      MAX(first, step->at - MIN(step->at, NEIGHBOURS)),
				      MIN(end, step->at + NEIGHBOURS));
		array_push(&history->shifts, shift);
	}
	array_free(&steps);
}

static int by_commit(const void *left, const void *right)
{
	const struct shift *a = left, *b = right;

	return COMPARE(a->commit, b->commit) ?: COMPARE(a->series, b->series);
}

bool history_find_shifts(struct history *history, bool same_work, GError **error)
{
	struct matches *matches = &history->matches;
	size_t count = history->profile->runs.count;
	g_autofree const struct recording **recordings = g_new(const struct recording *, count);
	struct runs runs = { recordings, { count } };

	for (unsigned i = 0; i < count; i++) {
		recordings[i] = profile_recording(history->profile, i);
		if (recordings[i]->info.incomplete)
			return fail(
				error,
				"%s is unfinished or damaged, and would look like a fast run; leave it out",
				recordings[i]->path);
	}

	g_autofree char *obstacle = work_obstacle(&runs, same_work);

	if (obstacle)
		return fail(error, "%s", obstacle);
	history->per = work_unit(&runs, same_work);
	if (!matches_init(matches, history->profile, count, COMPARE_BY_FUNCTION, history->per, NULL,
			  error))
		return false;
	for (uint32_t i = 0; i < matches->columns.count; i++)
		add_series(history, matches_benchmark(matches, i), &matches->columns.items[i],
			   &matches->column_totals.items[i * count]);
	for_each(benchmark, &matches->benchmarks)
		add_series(history, benchmark, &(struct column){ "elapsed", UNIT_NANOSECONDS },
			   NULL);
	for (uint32_t i = 0; i < history->series.count; i++)
		find_shifts(history, i);
	array_sort(&history->shifts, by_commit);
	return true;
}

void history_free(struct history *history)
{
	for_each(series, &history->series)
		g_free(series->values);
	array_free(&history->series);
	array_free(&history->shifts);
	matches_free(&history->matches);
}
