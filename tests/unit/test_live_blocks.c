/* The set of live blocks against a plain array, under random puts and takes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "collect/heap/live_blocks.h"

static void agrees_with_an_array(void **state)
{
	enum { ADDRESSES = 3000, STEPS = 300000 };
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	uint64_t bytes[ADDRESSES] = { 0 }, live = 0;
	struct live_blocks blocks = { 0 };

	for (uint64_t step = 1; step <= STEPS; step++) {
		uint32_t n = g_rand_int_range(random, 0, ADDRESSES);
		uint64_t address = 16 * (n + 1);
		/* The set fills and empties in turn. */
		bool put = g_rand_double(random) < (step / 20000 % 2 ? 0.05 : 0.9);
		struct live_block old =
			put ? live_blocks_put(&blocks, (struct live_block){ address, step })
			    : live_blocks_take(&blocks, address);

		assert_int_equal(old.address, bytes[n] ? address : 0);
		if (old.address)
			assert_int_equal(old.bytes, bytes[n]);
		live += put - (bytes[n] != 0);
		bytes[n] = put ? step : 0;
		assert_int_equal(blocks.used, live);
	}
	live_blocks_free(&blocks);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_an_array) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
