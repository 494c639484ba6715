/* Opens a hardware sampler with no more and no less than this machine has shown to work. */
#include <linux/perf_event.h>

#include "selftest/calibrate.h"
#include "selftest/records.h"
#include "selftest/self_test.h"
#include "store/writer.h"

/* From the most to the least that may be added to a plan. */
enum extra { ALL_PRECISE, CYCLES_PRECISE, BRANCH_RECORDS, NOTHING };

/* Other events can often be armed for PEBS too, but their addresses are not exact. */
static bool should_be_precise(const struct event *event, enum extra extra)
{
	uint64_t config = event->perf_config;

	if (event->precise || event->perf_type != PERF_TYPE_HARDWARE || extra > CYCLES_PRECISE)
		return false;
	return config == PERF_COUNT_HW_CPU_CYCLES ||
	       (extra == ALL_PRECISE && (config == PERF_COUNT_HW_INSTRUCTIONS ||
					 config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS ||
					 config == PERF_COUNT_HW_BRANCH_MISSES));
}

bool proven_makes_precise(const struct event *event)
{
	return should_be_precise(event, ALL_PRECISE);
}

/*
 * Opens the sampler with an amended plan, which the collection then keeps. NULL if the sampler
 * refuses, or if this extra would change nothing that the next does not.
 */
static struct source *open_with(struct collection *collection, source_opener *open,
				enum source_choice tried, bool with_records, enum extra extra,
				GError **error)
{
	const struct plan *asked = collection->plan;
	struct plan *plan = &collection->amended_plan;
	bool differs = false;

	g_assert(asked != plan);
	*plan = *asked;
	plan->events = (event_list){ 0 };
	for_each(event, &asked->events) {
		array_push(&plan->events, *event);
		if (should_be_precise(event, extra)) {
			differs |= !should_be_precise(event, extra + 1);
			array_last(&plan->events)->precise = 2;
		}
	}
	collection->plan = plan;
	plan->branches = with_records ? records_wanted(collection, tried) : 0;
	differs |= extra == BRANCH_RECORDS && plan->branches;

	struct source *source = differs ? open(collection, error) : NULL;

	if (!source) {
		array_free(&plan->events);
		collection->plan = asked;
	}
	reducer_keep_paths(collection->reducer, collection->plan->branches);
	return source;
}

struct source *proven_open(struct collection *collection, enum source_choice choice, GError **error)
{
	source_opener *open = choice == SOURCE_PERF ? perf_sampler_open : driver_sampler_open;
	const struct plan *plan = collection->plan;
	enum source_choice tried = choice == SOURCE_PERF ? choice : plan->source;
	struct proven proven = self_test_recall(collection->recording, choice);
	struct source *source = NULL;
	g_autoptr(GError) refusal = NULL;
	bool hardware = false, inexact = false;
	static bool offered; /* a bench makes many collections */

	for_each(event, &plan->events) {
		hardware |= event_is_hardware(event);
		inexact |= event_is_hardware(event) && !event->precise && !plan->imprecise;
	}
	if (hardware && !self_test_quickly(tried, error))
		return NULL;
	if (hardware)
		calibrate_on_first_use(collection, tried);
	for (enum extra extra = ALL_PRECISE; inexact && !source && extra < NOTHING; extra++)
		if (extra == BRANCH_RECORDS || proven.precise)
			source = open_with(collection, open, tried,
					   proven.branches || !proven.tested, extra,
					   refusal ? NULL : &refusal);
	source = source ?: open(collection, error);
	if (source && refusal)
		note_add(collection->recording, "source",
			 "Some samples are less exact than this processor allows: %s",
			 refusal->message);
	if (source && inexact && !offered && !proven.tested && perf_offers_precision() &&
	    !perf_has_ibs()) {
		say("this processor can name the exact instruction; to use that, run `sudo sepctl doctor --self-test` once");
		offered = true;
	}
	return source;
}
