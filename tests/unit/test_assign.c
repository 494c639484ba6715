#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* base/error.h has its own */
#include "events/assign.h"

enum { GENERAL = 6, FIXED = 2, MOST_DEMANDS = 40 };

static uint64_t footprint(const struct demand *demand, unsigned counter)
{
	return (demand->pair ? UINT64_C(3) : 1) << counter;
}

static struct demand random_demand(GRand *random)
{
	struct demand demand = { .pair = g_rand_int_range(random, 0, 8) == 0 };

	while (!demand.counters) {
		uint32_t half = g_rand_int(random);
		uint64_t bits = half & g_rand_int(random);

		demand.counters = bits & (demand.pair ? 0x15 : (1 << GENERAL) - 1);
		if (!demand.pair && g_rand_int_range(random, 0, 4) == 0)
			demand.counters |=
				COUNTER(SEP_COUNTER_FIXED(g_rand_int_range(random, 0, FIXED)));
	}
	if (!(demand.counters & ~GENERAL_COUNTERS) && g_rand_int_range(random, 0, 3) == 0) {
		demand.extra = g_rand_int_range(random, EXTRA_OFFCORE, EXTRA_KINDS);
		demand.extra_value = g_rand_int_range(random, 0, 3);
		demand.first_register_only = g_rand_int_range(random, 0, 4) == 0;
	}
	return demand;
}

static bool conflict(const struct demand *a, const struct demand *b)
{
	return footprint(a, a->counter) & footprint(b, b->counter) ||
	       (a->extra && a->extra == b->extra && a->extra_number == b->extra_number &&
		a->extra_value != b->extra_value);
}

static unsigned registers_for(const struct demand *demand)
{
	return demand->extra == EXTRA_OFFCORE && !demand->first_register_only ? 2 : 1;
}

/* Tries every counter and register for every demand. */
static bool assignment_exists(struct demand *demands, unsigned count, unsigned at)
{
	if (at == count)
		return true;
	for (uint64_t left = demands[at].counters; left; left &= left - 1) {
		for (unsigned number = 0; number < registers_for(&demands[at]); number++) {
			bool fits = true;

			demands[at].counter = __builtin_ctzll(left);
			demands[at].extra_number = number;
			for (unsigned i = 0; i < at; i++)
				fits &= !conflict(&demands[i], &demands[at]);
			if (fits && assignment_exists(demands, count, at + 1))
				return true;
		}
	}
	return false;
}

static void assert_legal(const struct demand *demands, unsigned count)
{
	for (const struct demand *a = demands; a < demands + count; a++) {
		assert_true(a->counters & COUNTER(a->counter));
		assert_true(a->extra_number < registers_for(a));
		assert_true(!a->joined || a->group == a[-1].group);
		for (const struct demand *b = demands; b < a; b++)
			assert_false((a->group == b->group || !a->group || !b->group) &&
				     conflict(a, b));
	}
}

static void a_assignment_is_found_whenever_one_exists(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	unsigned outcomes[2] = { 0 };

	for (int trial = 0; trial < 30000; trial++) {
		struct demand demands[GENERAL + FIXED];
		unsigned count = g_rand_int_range(random, 1, G_N_ELEMENTS(demands) + 1);

		for (unsigned i = 0; i < count; i++)
			demands[i] = random_demand(random);

		bool found = assign_together(demands, count);

		if (found)
			assert_legal(demands, count);
		assert_int_equal(found, assignment_exists(demands, count, 0));
		outcomes[found]++;
	}
	assert_true(outcomes[false] > 5000 && outcomes[true] > 5000);
}

static void any_number_take_turns_in_legal_groups(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int trial = 0; trial < 2000; trial++) {
		struct demand demands[MOST_DEMANDS];
		unsigned count = g_rand_int_range(random, 1, MOST_DEMANDS + 1);
		uint64_t groups = 0;

		for (unsigned i = 0; i < count; i++)
			demands[i] = i % 7 == 6
					     ? (struct demand){ (1 << GENERAL) - 1, .joined = true }
					     : random_demand(random);
		assert_true(assign_in_groups(demands, count));
		assert_legal(demands, count);
		for (unsigned i = 0; i < count; i++)
			groups |= UINT64_C(1) << demands[i].group >> 1;
		/* Samples are scaled by the highest group's number, so none may be skipped. */
		assert_int_equal(groups & (groups + 1), 0);
	}
}

static void fixed_counters_run_while_the_others_take_turns(void **state)
{
	struct demand demands[18];

	for (unsigned i = 0; i < G_N_ELEMENTS(demands); i++) {
		uint64_t code = i == 3 ? 0x003c : i == 9 ? 0x00c0 : i % 2 ? 0x81d0 : 0x00c4;

		demands[i] = (struct demand){ counters_for(ICE_LAKE, &(struct encoding){ code }) &
					      UINT64_C(0xf000000ff) };
	}
	assert_true(assign_in_groups(demands, G_N_ELEMENTS(demands)));
	for (unsigned i = 0; i < G_N_ELEMENTS(demands); i++) {
		assert_in_range(demands[i].group, i != 3 && i != 9, i == 3 || i == 9 ? 0 : 2);
		assert_true(i % 2 == 0 || !demands[i].group || demands[i].counter < 4);
	}
}

static void only_those_that_must_take_turns(void **state)
{
	/* Nine for eight counters; then four, two of which want the same one. */
	struct demand nine[9], four[] = { { 0xff }, { 0x1 }, { 0xff }, { 0x1 } };
	unsigned always = 0;

	for (unsigned i = 0; i < G_N_ELEMENTS(nine); i++)
		nine[i] = (struct demand){ 0xff };
	assert_true(assign_in_groups(nine, G_N_ELEMENTS(nine)));
	for (unsigned i = 0; i < G_N_ELEMENTS(nine); i++)
		always += nine[i].group == SEP_GROUP_ALWAYS;
	assert_int_equal(always, 7);
	assert_true(assign_in_groups(four, G_N_ELEMENTS(four)));
	for (unsigned i = 0; i < G_N_ELEMENTS(four); i++)
		assert_int_equal(four[i].group == SEP_GROUP_ALWAYS, four[i].counters == 0xff);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_assignment_is_found_whenever_one_exists),
		cmocka_unit_test(any_number_take_turns_in_legal_groups),
		cmocka_unit_test(fixed_counters_run_while_the_others_take_turns),
		cmocka_unit_test(only_those_that_must_take_turns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
