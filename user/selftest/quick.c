#include "base/clock.h"
#include "base/text.h"
#include "selftest/self_test.h"
#include "selftest/trial.h"

/* perf_event may share the counters out in turns of a few milliseconds, so wait for several. */
#define PATIENCE (25 * MILLISECOND)
enum { PERIOD = 40009, SAMPLES_A_BURST = 12, MORE_BURSTS = 4 };

/*
 * Only samples in the loop count, and by their weight: reading them takes instructions too, and
 * periods vary, so a bare count of one burst can be right by chance.
 */
static bool check(enum source_choice source, bool patiently, GError **error)
{
	g_autofree char *events = g_strdup_printf("instructions:u:sa=%d", PERIOD);
	g_auto(trial_t) trial = { .source = source,
				  .events = events,
				  .loop = &loop_divide,
				  .turns = SAMPLES_A_BURST * PERIOD / LOOP_LENGTH,
				  .cpu = -1 };

	/* The sampler itself is opened next, and says why it cannot be. */
	if (!trial_begin(&trial, NULL))
		return true;

	uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + PATIENCE, counted;

	trial_burst(&trial);
	for (int n = 0; patiently && (n < MORE_BURSTS || clock_read(CLOCK_THREAD_CPUTIME_ID) < end);
	     n++)
		trial_burst(&trial);
	trial_conclude(&trial);

	uint64_t samples = trial_samples(&trial, 0, &counted), due = trial.turns_run * LOOP_LENGTH;
	bool took_turns = note_exists(trial.collection.recording, "multiplexed");

	if (counted >= 0.75 * due && counted <= 1.25 * due)
		return true;
	if (patiently && samples >= 2 &&
	    (took_turns || (counted < due && trial_fell_short(&trial))))
		return true;
	if (took_turns)
		return fail(error, "the counters are all in use; stop other profilers");
	return fail(
		error,
		"the PMU failed a check, with %s interrupts where %s were due; see `sudo sepctl doctor --self-test`",
		text_count(samples).text, text_count(due / PERIOD).text);
}

bool self_test_quickly(enum source_choice source, GError **error)
{
	return check(source, false, NULL) || check(source, true, error);
}
