/* The oddities of Intel's event files, on processors that this machine is made to pass for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib/gstdio.h>

#undef fail /* base/error.h has its own */
#include "events/assign.h"
#include "events/catalogue.h"

/* Reads a file that has one event with these members, and parses `typed`. */
static struct event filed(enum design design, const char *members, const char *typed)
{
	struct processor *processor = (struct processor *)processor_here();
	g_autofree char *text = g_strdelimit(g_strdup_printf("[{%s}]", members), "'", '"');
	g_autofree char *path = NULL;
	g_auto(event_list) events = { 0 };

	processor->type_count = 1;
	processor->types[0] = (struct core_type){ .pmu = "cpu", .design = design };
	assert_true(g_close(g_file_open_tmp(NULL, &path, NULL), NULL));
	assert_true(g_file_set_contents(path, text, -1, NULL));

	g_auto(event_catalogue_t) catalogue = { .directory = path };
	bool parsed = event_list_parse_from(&catalogue, &events, typed, NULL);

	g_unlink(path);
	assert_true(parsed);
	return events.items[0];
}

static void names_with_keys_are_taken_in_either_spelling(void **state)
{
	const char *members =
		"'EventName': 'FAR:request=READ:response=HIT.NEAR', 'EventCode': '0xB7, 0xBB', "
		"'UMask': '0x01', 'MSRIndex': '0x1a6,0x1a7', 'MSRValue': '0x1234'";
	struct event event = filed(SKYLAKE, members, "FAR:request=READ:response=HIT.NEAR:u");

	assert_int_equal(event.on[0].extra, 0x1234);
	assert_false(event.kernel || event.on[0].first_register_only);
	assert_int_equal(filed(SKYLAKE, members, "far.read.hit.near").on[0].code, 0x01b7);
}

static void old_files_number_fixed_counters_from_one(void **state)
{
	const char *members =
		"'EventName': 'TICKS', 'EventCode': '0xA', 'UMask': '0', 'Counter': 'Fixed counter 3'";

	assert_int_equal(filed(NEHALEM, members, "ticks").on[0].code, FIXED_CODE(2));
}

static void a_file_outranks_a_rule_that_contradicts_it(void **state)
{
	struct event event =
		filed(SKYLAKE,
		      "'EventName': 'A', 'EventCode': '0xC0', 'UMask': '1', 'Counter': '0,2'", "a");

	assert_int_equal(counters_for(SKYLAKE, event.on), 0x5);
}

static void the_file_names_the_extra_register_of_an_unknown_core(void **state)
{
	static const struct {
		const char *members;
		enum extra_register wanted;
	} cases[] = {
		{ "'EventCode': '0xCD', 'UMask': '1'", EXTRA_NONE },
		{ "'EventCode': '0xAD', 'MSRIndex': '0x3F7', 'MSRValue': '7'", EXTRA_FRONTEND },
		{ "'EventCode': '0xD6', 'MSRIndex': '0x3e0,0x3e1', 'MSRValue': '1'",
		  EXTRA_UNKNOWN },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *members =
			g_strconcat("'EventName': 'A', ", cases[i].members, NULL);
		struct event event = filed(OTHER_INTEL, members, "a");

		assert_int_equal(extra_register_of(OTHER_INTEL, event.on), cases[i].wanted);
		assert_false(event.precise);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_with_keys_are_taken_in_either_spelling),
		cmocka_unit_test(old_files_number_fixed_counters_from_one),
		cmocka_unit_test(a_file_outranks_a_rule_that_contradicts_it),
		cmocka_unit_test(the_file_names_the_extra_register_of_an_unknown_core),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
