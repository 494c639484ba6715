/* A tree that skips slots must number its rows as one that has them all. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/table.h"

#include <cmocka.h>

struct node {
	uint32_t parent, label;
};

static void test_children_are_found_with_or_without_a_slot(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	TABLE(struct node) plain = { 0 }, sparing = { 0 };

	array_resize(&plain, 1);
	array_resize(&sparing, 1);
	for (int path = 0; path < 20000; path++) {
		struct node node = { 0 };

		for (int depth = g_rand_int_range(random, 1, 16); depth--;) {
			node.label = g_rand_int_range(random, 1, 5);

			uint32_t row = table_intern(&plain, node);

			assert_int_equal(
				table_intern_child(&sparing, &node, sizeof(node), node.parent),
				row);
			node.parent = row;
		}
		if (path == 5000)
			table_forget_index(&sparing);
	}
	assert_true(sparing.index.mask < plain.index.mask);
	table_free(&plain);
	table_free(&sparing);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_children_are_found_with_or_without_a_slot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
