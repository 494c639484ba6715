#include "analyse/statistics.h"

#include <glib.h>
#include <gsl/gsl_cdf.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

#define POWER 0.8
#define MOST_RUNS_ADVISED 100000
/* Robust standard deviations. The usual 3.5 is too eager when they come from ten values. */
#define OUTLYING 5

struct estimate estimate_mean(const double *values, unsigned count)
{
	double mean = gsl_stats_mean(values, 1, count);

	if (count < 2)
		return (struct estimate){ .value = mean };
	return (struct estimate){ .value = mean,
				  .error = gsl_stats_sd_m(values, 1, count, mean) / sqrt(count),
				  .freedom = count - 1 };
}

struct estimate estimate_from_sums(double sum, double squares, unsigned count)
{
	if (count < 2)
		return (struct estimate){ .value = sum };
	return (struct estimate){ .value = sum / count,
				  .error = sqrt(MAX(squares - sum * sum / count, 0) / (count - 1) /
						count),
				  .freedom = count - 1 };
}

struct estimate estimate_paired(const double *before, const double *after, unsigned count)
{
	g_autofree double *differences = g_new(double, count);

	for (unsigned i = 0; i < count; i++)
		differences[i] = after[i] - before[i];
	return estimate_mean(differences, count);
}

struct estimate estimate_unpaired(const double *before, unsigned before_count, const double *after,
				  unsigned after_count)
{
	struct estimate a = estimate_mean(before, before_count);
	struct estimate b = estimate_mean(after, after_count);
	struct estimate difference = { .value = b.value - a.value };

	if (!a.freedom || !b.freedom)
		return difference;
	difference.error = hypot(a.error, b.error);
	difference.freedom = difference.error
				     ? 1 / (pow(a.error / difference.error, 4) / a.freedom +
					    pow(b.error / difference.error, 4) / b.freedom)
				     : MIN(a.freedom, b.freedom);
	return difference;
}

static struct estimate estimate_difference(const double *before, unsigned before_count,
					   const double *after, unsigned after_count, bool paired)
{
	return paired ? estimate_paired(before, after, before_count)
		      : estimate_unpaired(before, before_count, after, after_count);
}

static double *divided(const double *values, unsigned count, double divisor)
{
	double *parts = g_new(double, count);

	for (unsigned i = 0; i < count; i++)
		parts[i] = values[i] / divisor;
	return parts;
}

struct estimate estimate_log_ratio(const double *before, unsigned before_count, const double *after,
				   unsigned after_count, bool paired)
{
	double from = gsl_stats_mean(before, 1, before_count);
	double to = gsl_stats_mean(after, 1, after_count);
	g_autofree double *a = divided(before, before_count, from);
	g_autofree double *b = divided(after, after_count, to);
	/* The delta method: a mean's relative error is the error of its logarithm. */
	struct estimate ratio = estimate_difference(a, before_count, b, after_count, paired);
	struct estimate gap = estimate_difference(before, before_count, after, after_count, paired);

	ratio.value = log(to / from);
	/*
	 * That fails when one run makes most of a mean. So the ratio is never taken to be surer
	 * than the plain difference is.
	 */
	if (gap.value)
		ratio.error = MAX(ratio.error, fabs(ratio.value / gap.value) * gap.error);
	ratio.freedom = MIN(ratio.freedom, gap.freedom);
	return ratio;
}

double estimate_reach(struct estimate estimate, double risk)
{
	return estimate.freedom ? estimate.error * gsl_cdf_tdist_Qinv(risk / 2, estimate.freedom)
				: NAN;
}

unsigned estimate_runs_needed(struct estimate estimate, unsigned runs, double risk, double distance)
{
	unsigned needed = runs + 1;

	for (; needed < MOST_RUNS_ADVISED; needed += 1 + needed / 8) {
		struct estimate then = { .error = estimate.error * sqrt((double)runs / needed),
					 .freedom = estimate.freedom * (needed - 1) / (runs - 1) };

		if (estimate_reach(then, risk) + estimate_reach(then, 2 * (1 - POWER)) <= distance)
			break;
	}
	return MIN(needed, MOST_RUNS_ADVISED);
}

double statistics_median(const double *values, unsigned count)
{
	g_autofree double *copy = g_memdup2(values, count * sizeof(*values));

	return gsl_stats_median(copy, 1, count);
}

bool statistics_is_outlier(const double *values, unsigned count, unsigned i)
{
	g_autofree double *work = g_new(double, count);

	return fabs(values[i] - statistics_median(values, count)) >
	       OUTLYING * gsl_stats_mad(values, 1, count, work);
}
