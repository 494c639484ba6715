/* Steps in seeded series of 200 points, with 1% of noise, drift, and now and then an outlier. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "analyse/steps.h"

enum { POINTS = 200, SERIES = 300 };

static double normal(GRand *random)
{
	return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

/* The level wanders by 0.2% a point, and has a trend of up to 10% in all. */
static void make_series(GRand *random, double *values)
{
	double level = 0, trend = g_rand_double_range(random, -0.1, 0.1) / POINTS;

	for (unsigned i = 0; i < POINTS; i++) {
		level += trend + 0.002 * normal(random);
		values[i] =
			level + 0.01 * normal(random) + (g_rand_double(random) < 0.01 ? 0.1 : 0);
	}
}

static series_steps steps_in(const double *values)
{
	series_steps steps = { 0 };

	steps_find(values, POINTS, 0.05, 0.002, &steps);
	return steps;
}

static void a_step_of_5_percent_is_put_on_its_point(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned right = 0;
	double values[POINTS];

	for (unsigned n = 0; n < SERIES; n++) {
		unsigned at = g_rand_int_range(random, 10, POINTS - 10);

		make_series(random, values);
		for (unsigned i = at; i < POINTS; i++)
			values[i] += log(1.05);

		series_steps steps = steps_in(values);

		for_each(step, &steps)
			right += step->at == at && step->size > 0;
		array_free(&steps);
	}
	print_message("%u of %d on the right point\n", right, SERIES);
	assert_true(right >= 0.9 * SERIES);
}

static void drift_and_outliers_are_no_steps(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	unsigned alarms = 0;
	double values[POINTS];

	for (unsigned n = 0; n < SERIES; n++) {
		make_series(random, values);

		series_steps steps = steps_in(values);

		alarms += steps.count > 0;
		array_free(&steps);
	}
	print_message("%u of %d with a false alarm\n", alarms, SERIES);
	assert_true(alarms < 0.05 * SERIES);
}

static void many_steps_and_gaps_do_not_hide_one_another(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	double values[POINTS];

	make_series(random, values);
	for (unsigned i = 0; i < POINTS; i++)
		values[i] += i % 20 == 7 ? NAN : i / 20 % 2 * 0.3;

	series_steps steps = steps_in(values);

	assert_int_equal(steps.count, POINTS / 20 - 1);
	for_each(step, &steps)
		assert_int_equal(step->at % 20, 0);
	array_free(&steps);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_step_of_5_percent_is_put_on_its_point),
		cmocka_unit_test(drift_and_outliers_are_no_steps),
		cmocka_unit_test(many_steps_and_gaps_do_not_hide_one_another),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
