#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#undef fail /* base/error.h has its own */
#include "compare/diff.h"
#include "profile/identity.h"
#include "analyse/statistics.h"

static double normal(GRand *random)
{
	return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

/* Student's sleep data, whose results are in every textbook. */
static void intervals_match_published_values(void **state)
{
	const double a[] = { 0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0 };
	const double b[] = { 1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4 };
	struct estimate paired = estimate_paired(a, b, 10), welch = estimate_unpaired(a, 10, b, 10);

	assert_float_equal(paired.value - estimate_reach(paired, 0.05), 0.7001, 1e-4);
	assert_float_equal(welch.freedom, 17.776, 1e-3);
	assert_float_equal(welch.value + estimate_reach(welch, 0.05), 3.3655, 1e-4);
	assert_true(isnan(estimate_reach(estimate_unpaired(a, 1, b, 10), 0.05)));
}

static void the_advised_runs_settle_four_in_five(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct estimate pilot = { 0.5, 1 / sqrt(10), 9 };
	unsigned runs = estimate_runs_needed(pilot, 10, 0.01, pilot.value), settled = 0;
	g_autofree double *values = g_new(double, runs);

	for (int trial = 0; trial < 1000; trial++) {
		for (unsigned i = 0; i < runs; i++)
			values[i] = pilot.value + normal(random);

		struct estimate mean = estimate_mean(values, runs);

		settled += mean.value > estimate_reach(mean, 0.01);
	}
	assert_in_range(settled, 760, 900);
}

enum { RUNS = 10 };

/* Of 2,000 comparisons, those whose 95% interval misses the true ratio. */
static unsigned misses(double truth, double (*noise)(GRand *random), bool paired)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	unsigned missed = 0;

	for (int trial = 0; trial < 2000; trial++) {
		double before[RUNS], after[RUNS];

		for (int i = 0; i < RUNS; i++) {
			before[i] = noise(random);
			after[i] = truth * noise(random);
		}

		struct estimate ratio = estimate_log_ratio(before, RUNS, after, RUNS, paired);

		missed += fabs(ratio.value - log(truth)) > estimate_reach(ratio, 0.05);
	}
	return missed;
}

static double quiet(GRand *random)
{
	return exp(0.03 * normal(random));
}

static double skewed(GRand *random)
{
	return exp(0.5 * normal(random));
}

static double bursty(GRand *random)
{
	return quiet(random) * (g_rand_double(random) < 0.1 ? 1000 : 1);
}

/* 5% of 2,000 is 100, give or take 10. */
static void a_ratio_of_means_keeps_its_risk(void **state)
{
	for (int paired = 0; paired < 2; paired++) {
		assert_in_range(misses(1, quiet, paired), 70, 130);
		assert_in_range(misses(1.05, quiet, paired), 70, 130);
		assert_in_range(misses(1, skewed, paired), 30, 130);
		assert_in_range(misses(3, skewed, paired), 10, 130);
		assert_in_range(misses(1, bursty, paired), 0, 130);
	}
}

static void names_lose_what_a_build_makes_up(void **state)
{
	static const char *const cases[][2] = {
		{ "parse.isra.0", "parse" },
		{ "parse.part.3.constprop.12.cold", "parse" },
		{ "parse.llvm.1234567890", "parse" },
		{ "a::b(int) [clone .isra.0] [clone .cold]", "a::b(int)" },
		{ "core::fmt::write::h0123456789abcdef", "core::fmt::write" },
		{ "Main$$Lambda$14/0x0000000800c03000.run", "Main$$Lambda.run" },
		{ "main.partition", "main.partition" },
		{ "Oven.cold.start", "Oven.cold.start" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *name = identity_stable_name(cases[i][0]);

		assert_string_equal(name, cases[i][1]);
	}
}

/* Of distinct lines, every one that survives random insertions and deletions is traced. */
static void surviving_lines_are_traced(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int trial = 0; trial < 300; trial++) {
		char *before[41] = { 0 }, *after[81] = { 0 };
		uint32_t expected[80] = { 0 }, last = 0;
		int count = 0, length = g_rand_int_range(random, 0, 40);

		for (int i = 0; i < length; i++) {
			before[i] = g_strdup_printf("line %d", i);
			if (!g_rand_int_range(random, 0, 4))
				after[count++] = "inserted";
			if (g_rand_int_range(random, 0, 4)) {
				expected[count] = i + 1;
				after[count++] = before[i];
			}
		}

		g_autofree uint32_t *origins = diff_origins(before, after);

		for (int i = 0; i < count; i++) {
			if (expected[i])
				assert_int_equal(origins[i], expected[i]);
			assert_true(!origins[i] || origins[i] > last);
			last = origins[i] ?: last;
		}
		for (int i = 0; i < length; i++)
			g_free(before[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(intervals_match_published_values),
		cmocka_unit_test(the_advised_runs_settle_four_in_five),
		cmocka_unit_test(a_ratio_of_means_keeps_its_risk),
		cmocka_unit_test(names_lose_what_a_build_makes_up),
		cmocka_unit_test(surviving_lines_are_traced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
