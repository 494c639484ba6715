/* Means, differences and their intervals. The run, never the sample, is the unit of evidence. */
#pragma once

#include <stdbool.h>

/* An estimate whose error follows Student's t. With no degrees of freedom, it is unknown. */
struct estimate {
	double value, error, freedom;
};

struct estimate estimate_mean(const double *values, unsigned count);
/* The same, from the sum of the values and the sum of their squares. */
struct estimate estimate_from_sums(double sum, double squares, unsigned count);
/* The mean of after[i] - before[i]. */
struct estimate estimate_paired(const double *before, const double *after, unsigned count);
/* Welch's difference of means. */
struct estimate estimate_unpaired(const double *before, unsigned before_count, const double *after,
				  unsigned after_count);

/*
 * The logarithm of the mean of `after` over the mean of `before`. Both means must be above zero.
 * With `paired`, the counts are equal.
 */
struct estimate estimate_log_ratio(const double *before, unsigned before_count, const double *after,
				   unsigned after_count, bool paired);

/* Half the width of the interval that misses the truth with probability `risk`; or NAN. */
double estimate_reach(struct estimate estimate, double risk);

/*
 * How many runs, in place of `runs`, would four times in five give an interval that excludes a
 * value `distance` from the truth.
 */
unsigned estimate_runs_needed(struct estimate estimate, unsigned runs, double risk,
			      double distance);

double statistics_median(const double *values, unsigned count);

/* Whether values[i] lies far outside the rest, by their median absolute deviation. */
bool statistics_is_outlier(const double *values, unsigned count, unsigned i);
