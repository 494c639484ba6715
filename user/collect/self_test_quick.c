#include "base/clock.h"
#include "base/text.h"
#include "collect/self_test.h"
#include "collect/trial.h"

/* perf_event may share the counters out in turns of a few milliseconds, so wait for several. */
#define PATIENCE (25 * MILLISECOND)
enum { PERIOD = 40009, DUE = 12, TOLERANCE = 3, FEWEST_BURSTS = 4 };

bool self_test_quickly(enum source_choice source, GError **error)
{
	g_autofree char *events = g_strdup_printf("instructions:u:sa=%d", PERIOD);
	g_auto(trial_t) trial = { .source = source,
				  .events = events,
				  .loop = &loop_divide,
				  .turns = DUE * PERIOD / LOOP_LENGTH,
				  .cpu = -1 };
	uint64_t samples = 0;

	if (!trial_begin(&trial, NULL))
		return true;

	uint64_t end = clock_read(CLOCK_THREAD_CPUTIME_ID) + PATIENCE;

	for (int burst = 0; burst < FEWEST_BURSTS || clock_read(CLOCK_THREAD_CPUTIME_ID) < end;
	     burst++) {
		uint64_t before = samples;

		samples = trial_burst(&trial);
		if (samples - before >= DUE - TOLERANCE && samples - before <= DUE + TOLERANCE)
			return true;
	}
	trial_conclude(&trial);
	return (samples >= 2 && trial_fell_short(&trial)) ||
	       fail(error,
		    "the PMU failed a check, with %s interrupts where %s were due; see `sudo sepctl doctor --self-test`",
		    text_count(samples).text,
		    text_count(trial.turns_run * LOOP_LENGTH / PERIOD).text);
}
