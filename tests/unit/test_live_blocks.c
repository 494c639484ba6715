/* The set of live blocks against a plain array, under random puts and takes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "collect/heap/live_blocks.h"

static void agrees_with_an_array(void **state)
{
	enum { ADDRESSES = 250000, PHASE = 3 * ADDRESSES };
	g_autoptr(GRand) random = g_rand_new_with_seed(7);
	g_autofree struct live_block *expected = g_new0(struct live_block, ADDRESSES);
	struct live_blocks blocks = { 0 };
	uint64_t live = 0;

	for (uint64_t step = 1; step <= 3 * PHASE; step++) {
		uint32_t n = g_rand_int_range(random, 0, ADDRESSES);
		struct live_block block = { .address = 16 * (n + 1) * (uint64_t)(n + 1),
					    .bytes =
						    step % 50 ? step : UINT32_MAX - 1ull + step % 3,
					    .count = 1 + !(step % 37),
					    .site = step };
		/* The set fills and empties in turn. */
		bool put = g_rand_double(random) < (step / PHASE % 2 ? 0.05 : 0.9);
		struct live_block old = put ? live_blocks_put(&blocks, block)
					    : live_blocks_take(&blocks, block.address);

		assert_memory_equal(&old, &expected[n], sizeof(old));
		live += put - (old.address != 0);
		expected[n] = put ? block : (struct live_block){ 0 };
		assert_int_equal(blocks.used, live);
	}
	live_blocks_free(&blocks);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(agrees_with_an_array) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
