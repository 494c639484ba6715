/*
 * The series is taken to be a level that wanders, seen through noise. A Kalman filter gives the
 * likelihood of each ratio of the two variances, and its smoother the size and error of a step, and
 * of an outlier, at every point at once (de Jong and Penzer, 1998).
 */
#include "analyse/steps.h"

#include <math.h>

#include "analyse/statistics.h"

/* In standard errors. Steps are first gathered freely, since each one hides the others. */
#define CANDIDATE 3.0
#define OUTLIER 3.5
/* The drift is the most that fits nearly as well as the best does, in log likelihood. */
#define NEARLY 1.0
/* A drift that is fitted with a step in it is too small, which makes false steps likelier. */
#define REFITTING 4
#define UNKNOWN 1e12

enum { DRIFTS = 24, MOST_CHANGES = 200 };

struct point {
	double value;
	bool steps, is_outlier;
	double surprise, variance, gain; /* the filter's */
	struct estimate step, outlier; /* in units of the noise */
};

struct series {
	struct point *points;
	uint32_t count;
	double least_noise;
	double drift; /* the level's variance a point, over the noise's */
	double noise, freedom;
};

static bool is_seen(const struct point *point)
{
	return !isnan(point->value) && !point->is_outlier;
}

/* Returns the log likelihood, and sets the noise. */
static double filter(struct series *series)
{
	double level = 0, doubt = UNKNOWN, squares = 0, logs = 0;

	series->freedom = 0;
	for (struct point *point = series->points; point < series->points + series->count;
	     point++) {
		doubt += point->steps ? UNKNOWN : series->drift;
		if (!is_seen(point))
			continue;
		point->surprise = point->value - level;
		point->variance = doubt + 1;
		point->gain = doubt / point->variance;
		level += point->gain * point->surprise;
		if (doubt < UNKNOWN) {
			squares += point->surprise * point->surprise / point->variance;
			logs += log(point->variance);
			series->freedom++;
		}
		doubt = point->gain;
	}
	series->noise = MAX(sqrt(squares / MAX(series->freedom, 1)),
			    series->least_noise / sqrt(1 + series->drift));
	return -series->freedom * log(series->noise) - logs / 2;
}

static double drift_number(unsigned number)
{
	return number ? 1e-5 * pow(2, number) : 0;
}

static void fit(struct series *series)
{
	double best = -INFINITY, chosen = 0;

	for (unsigned number = 0; number < DRIFTS; number++) {
		series->drift = drift_number(number);

		double likelihood = filter(series);

		best = MAX(best, likelihood);
		chosen = likelihood >= best - NEARLY ? series->drift : chosen;
	}
	series->drift = chosen;
	filter(series);
}

static struct estimate estimate_from(const struct series *series, double pull, double information)
{
	if (information < 1e-9)
		return (struct estimate){ .error = 1 };
	return (struct estimate){ pull / information, series->noise / sqrt(information),
				  series->freedom };
}

static void smooth(struct series *series)
{
	double pull = 0, information = 0;

	for (struct point *point = series->points + series->count; point-- > series->points;) {
		point->step = point->outlier = estimate_from(series, 0, 0);
		if (!is_seen(point))
			continue;

		double own = point->surprise / point->variance, rest = 1 - point->gain;

		point->outlier = estimate_from(series, own - point->gain * pull,
					       1 / point->variance +
						       point->gain * point->gain * information);
		pull = own + rest * pull;
		information = 1 / point->variance + rest * rest * information;
		point->step = estimate_from(series, pull, information);
	}
}

static double strength(struct estimate estimate)
{
	return fabs(estimate.value) / estimate.error;
}

/* A step that is already allowed for, measured against the noise that remains with it. */
static struct estimate measure(struct series *series, struct point *point)
{
	struct series without = *series;

	point->steps = false;
	filter(&without);
	smooth(series);
	point->steps = true;
	return point->step;
}

/* Allows for the strongest step or outlier that remains. False if there is none. */
static bool allow_for_one(struct series *series)
{
	struct point *step = series->points, *outlier = step;

	fit(series);
	if (series->freedom < SHORTEST_SERIES - 2)
		return false;
	smooth(series);
	for (struct point *point = series->points; point < series->points + series->count;
	     point++) {
		step = strength(point->step) > strength(step->step) ? point : step;
		outlier = strength(point->outlier) > strength(outlier->outlier) ? point : outlier;
	}
	/* They are alike at either end. The newest value is a step, and the oldest an outlier. */
	if (strength(outlier->outlier) >
	    MAX(OUTLIER, strength(step->step) * (outlier < step ? 0.999 : 1.001)))
		return outlier->is_outlier = true;
	if (step->steps || !step->step.value)
		return false;
	step->steps = true;
	fit(series);
	return step->steps = strength(measure(series, step)) > CANDIDATE;
}

/* Drops the weakest step, if it does not stand out. */
static bool drop_one(struct series *series, double risk)
{
	struct point *weakest = NULL;
	double least = 1;

	fit(series);
	for (struct point *point = series->points; point < series->points + series->count;
	     point++) {
		if (!point->steps)
			continue;

		struct estimate step = measure(series, point);
		double standing = step.freedom ? fabs(step.value) / estimate_reach(step, risk) : 0;

		weakest = standing < least ? point : weakest;
		least = MIN(least, standing);
	}
	if (weakest)
		weakest->steps = false;
	return weakest;
}

void steps_find(const double *values, uint32_t count, double risk, double least_noise,
		series_steps *steps)
{
	g_autofree struct point *points = g_new0(struct point, count);
	struct series series = { .points = points, .count = count, .least_noise = least_noise };

	for (uint32_t i = 0; i < count; i++)
		points[i].value = values[i];
	for (unsigned changes = 0;
	     changes < MIN(count / 4, MOST_CHANGES) && allow_for_one(&series);)
		changes++;
	while (drop_one(&series, risk / count / REFITTING))
		;
	for (uint32_t i = 0; i < count; i++) {
		if (!points[i].steps)
			continue;

		struct estimate step = measure(&series, &points[i]);

		array_push(steps, (struct series_step){ i, step.value, step.error });
	}
}
