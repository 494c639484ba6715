/* The presets' events and formulas, on processors that this machine is made to pass for. */
#include <linux/perf_event.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#undef fail /* base/error.h has its own */
#include "events/catalogue.h"
#include "events/formula.h"

static struct processor *pass_for(enum design design)
{
	struct processor *processor = (struct processor *)processor_here();

	*processor = (struct processor){ .type_count = 1,
					 .types = { { .pmu = "cpu", .design = design } } };
	return processor;
}

/* What perf_event is asked for, or 0 if there is no such event. */
static uint64_t config_of(const char *name)
{
	g_auto(event_list) events = { 0 };
	struct perf_event_attr attr = { 0 };

	if (event_list_parse(&events, name, NULL))
		event_configure(events.items, 0, &attr);
	return attr.config;
}

struct count {
	uint64_t code;
	double value;
};

/* A metric of the topdown preset, on a processor that counts these codes, and 0 for others. */
static long topdown(enum design design, const struct count *counts, const char *metric)
{
	g_auto(event_catalogue_t) catalogue = { 0 };
	g_auto(event_list) events = { 0 };
	g_autofree struct reading *readings = g_new(struct reading, all_metrics()->count);
	term_list terms = { 0 };

	pass_for(design);
	assert_true(preset_add_events("topdown", &catalogue, &events, &(struct preset){ 0 }, NULL));
	for_each(event, &events) {
		const struct count *count = counts;

		while (count->code && count->code != event->on[0].code)
			count++;
		array_push(&terms, (struct term){ .name = term_name_of(event->name),
						  .value = count->value * event_scale(event, 0) });
	}
	metrics_evaluate(&terms, readings);
	array_free(&terms);
	for (unsigned i = 0; i < all_metrics()->count; i++)
		if (!strcmp(all_metrics()->items[i].name, metric) && readings[i].shown)
			return lround(readings[i].value);
	return -1;
}

static void zen_counts_the_slots_of_the_other_thread(void **state)
{
	const struct count counts[] = { { 0x00c1, 200 },      { 0x07aa, 250 },
					{ 0x1000001a0, 100 }, { 0x100001ea0, 250 },
					{ 0x1000060a0, 400 }, { 0 } };

	assert_int_equal(topdown(ZEN_4, counts, "retiring"), 20);
	assert_int_equal(topdown(ZEN_5, counts, "bad-speculation"), 5);
	assert_int_equal(topdown(ZEN_4, counts, "smt-contention"), 40);
}

static void ice_lake_allows_for_dropped_operations_and_clears(void **state)
{
	const struct count counts[] = { { SLOTS_CODE, 1000 },
					{ 0x02c2, 300 },
					{ 0x019c, 300 },
					{ 0x02a4, 200 },
					{ 0x100d, 100 },
					{ 0x0104010d, 4 },
					{ 0 } };

	assert_int_equal(topdown(ICE_LAKE, counts, "frontend-bound"), 20);
	assert_int_equal(topdown(ICE_LAKE, counts, "backend-bound"), 22);
	assert_int_equal(topdown(ICE_LAKE, counts, "bad-speculation"), 28);
}

static void golden_cove_allows_for_dropped_operations_and_lion_cove_need_not(void **state)
{
	const struct count counts[] = { { SLOTS_CODE, 1000 }, { 0x02c2, 300 },
					{ 0x019c, 400 },      { 0x02a4, 200 },
					{ 0x04a4, 100 },      { 0x10ad, 100 },
					{ 0x0600019c, 50 },   { 0 } };

	assert_int_equal(topdown(GOLDEN_COVE, counts, "frontend-bound"), 30);
	assert_int_equal(topdown(GOLDEN_COVE, counts, "fetch-latency"), 20);
	assert_int_equal(topdown(GOLDEN_COVE, counts, "fetch-bandwidth"), 10);
	assert_int_equal(topdown(GOLDEN_COVE, counts, "bad-speculation"), 20);
	assert_int_equal(topdown(LION_COVE, counts, "frontend-bound"), 40);
}

static void a_guest_counts_slots_on_a_general_counter(void **state)
{
	pass_for(ICE_LAKE);
	assert_int_equal(config_of("slots"), 0x01a4);
	pass_for(ICE_LAKE)->has_slots_counter = true;
	assert_int_equal(config_of("slots"), SLOTS_CODE);
}

static void a_core_without_l3_has_no_misses_there(void **state)
{
	pass_for(SKYMONT)->types[0].lacks_l3 = true;
	assert_int_equal(config_of("l2-misses"), 0x0124);
	assert_int_equal(config_of("l3-misses"), 0);
	pass_for(OTHER_INTEL)->types[0].lacks_l3 = true;
	assert_int_equal(config_of("l2-misses"), 0x412e);
	pass_for(SKYMONT);
	assert_int_equal(config_of("l3-misses"), 0x412e);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(zen_counts_the_slots_of_the_other_thread),
		cmocka_unit_test(ice_lake_allows_for_dropped_operations_and_clears),
		cmocka_unit_test(golden_cove_allows_for_dropped_operations_and_lion_cove_need_not),
		cmocka_unit_test(a_guest_counts_slots_on_a_general_counter),
		cmocka_unit_test(a_core_without_l3_has_no_misses_there),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
