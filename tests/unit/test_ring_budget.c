/* Whatever is collected on whatever machine, the rings stay within their share of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "collect/ring_budget.h"

#undef fail
#include <cmocka.h>

static void test_the_rings_keep_to_the_budget(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	char *functions[] = { NULL };

	for (int round = 0; round < 2000; round++) {
		struct plan plan = { .stacks = g_rand_boolean(random) ? STACKS_AUTO : STACKS_NONE,
				     .off_cpu = g_rand_boolean(random),
				     .counted_functions =
					     g_rand_boolean(random) ? functions : NULL };
		struct machine_size machine = { .cpus = g_rand_int_range(random, 1, 769) };
		uint64_t each, all;

		machine.memory = (uint64_t)machine.cpus * g_rand_int_range(random, 256, 16384)
				 << 20;
		each = ring_budget(&plan, RING_SAMPLES, machine) +
		       ring_budget(&plan, RING_SIDE_BAND, machine);
		for (enum ring_use use = RING_SWITCHES; plan.off_cpu && use <= RING_WAKES; use++)
			each += ring_budget(&plan, use, machine);
		each += plan.counted_functions ? ring_budget(&plan, RING_CALLS, machine) : 0;
		all = each * machine.cpus;
		if (plan.stacks)
			all += (1 + plan.off_cpu) * ring_budget(&plan, RING_DEEP_STACKS, machine);
		assert_in_range(all, 1, CLAMP(machine.memory / 100, 48 << 20, 1 << 30));
	}
}

static void test_512_cpus_get_a_megabyte_each_for_stacks(void **state)
{
	assert_int_equal(ring_budget(&(struct plan){ .stacks = STACKS_AUTO }, RING_SAMPLES,
				     (struct machine_size){ UINT64_C(1) << 40, 512 }),
			 1 << 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_rings_keep_to_the_budget),
		cmocka_unit_test(test_512_cpus_get_a_megabyte_each_for_stacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
