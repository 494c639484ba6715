/*
 * In each loop one instruction causes the event, and plain ones follow it in a straight line, so
 * the place where a sample lands is its skid.
 */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "collect/machine.h"
#include "collect/self_test.h"
#include "collect/trial.h"

#define PATIENCE (4 * SECOND) /* for each event */
enum { FREQUENCY = 10000, FEWEST_SAMPLES = 200, RING_LINES = 1 << 21, WORDS_A_LINE = 8 };

struct gauge {
	const char *event;
	const struct loop *loop;
	uint32_t cause; /* the number of its instruction */
	uint64_t samples;
};

/* The plain instructions take cycles too, so that event needs many more samples. */
static const struct gauge gauges[] = {
	{ "cycles", &loop_divide, 0, 30000 },
	{ "branches", &loop_divide, LOOP_LENGTH - 1, 5000 },
	{ "branch-misses", &loop_guess, 0, 5000 },
	{ "cache-misses", &loop_chase, 0, 5000 },
};

/* 128 MiB, in an order that no prefetcher follows. */
static void **make_ring(void)
{
	void **ring = g_new(void *, (size_t)RING_LINES * WORDS_A_LINE);

	for (size_t line = 0; line < RING_LINES; line++)
		ring[line * WORDS_A_LINE] = &ring[(line * 40501 + 977) % RING_LINES * WORDS_A_LINE];
	return ring;
}

static uint32_t distance_of(const struct gauge *gauge, uint32_t instruction)
{
	if (gauge->loop == &loop_guess)
		return instruction > LOOP_LENGTH - 1 ? instruction - (LOOP_LENGTH - 1) : instruction;
	return (instruction + LOOP_LENGTH - gauge->cause) % LOOP_LENGTH;
}

/*
 * What lies beyond the longest skid is the level that the plain instructions cause. The skid is
 * what stands clear of it: by four standard deviations, or by two next to such a place.
 */
static double subtract_level(const double *landed, struct skid *skid)
{
	const unsigned first = MOST_SKID + 1, end = LOOP_FILLERS - 2;
	double level = 0, clear = 0;

	for (unsigned distance = first; distance < end; distance++)
		level += landed[distance] / (end - first);
	for (unsigned distance = 1; distance <= MOST_SKID; distance++) {
		double noise = sqrt(level + 0.25), excess = landed[distance] - level;
		double beside = MAX(landed[distance - 1], landed[distance + 1]) - level;

		if (excess > 4 * noise || (excess > 2 * noise && beside > 4 * noise))
			clear += skid->chances[distance] = excess;
	}
	return clear;
}

static void describe(finding_list *findings, const char *event, const struct skid *skid,
		     uint64_t samples)
{
	unsigned low = 0, high = 0;
	double mean = 0, below = 0;

	for (unsigned distance = 0; distance <= skid->longest; distance++) {
		mean += distance * (double)skid->chances[distance];
		low = below <= 0.025 ? distance : low;
		high = below < 0.975 ? distance : high;
		below += skid->chances[distance];
	}
	finding_add(findings, event, HEALTH_GOOD, NULL,
		    "lands %.1f instructions after its cause on average, and 95%% land from %u to %u (%s samples)",
		    mean, low, high, text_count(samples).text);
}

static bool measure(const struct gauge *gauge, enum source_choice source, struct skid *skid,
		    uint64_t *samples, GError **error)
{
	g_autofree char *events = g_strconcat(gauge->event, ":u", NULL);
	g_autofree void **ring = gauge->loop == &loop_chase ? make_ring() : NULL;
	void *state = ring;
	g_auto(trial_t) trial = { .source = source, .events = events, .frequency = FREQUENCY,
				  .loop = gauge->loop, .state = &state, .turns = 10000, .cpu = -1 };
	double landed[LOOP_LENGTH] = { 0 };

	if (!trial_run(&trial, gauge->samples, PATIENCE, error))
		return false;
	for_each(sighting, &trial.sightings)
		if (sighting->instruction != NO_INSTRUCTION)
			landed[distance_of(gauge, sighting->instruction)] += sighting->count;
	*samples = trial_samples(&trial, 0, NULL);
	if (subtract_level(landed, skid) < FEWEST_SAMPLES || !skid_normalise(skid))
		return fail(error, "of %s samples, too few stood out within %d instructions of the cause",
			    text_count(*samples).text, MOST_SKID);
	return true;
}

static bool opens(enum source_choice source)
{
	g_auto(trial_t) trial = { .source = source, .events = "cycles:u", .cpu = -1 };

	return trial_begin(&trial, NULL);
}

bool calibrate(finding_list *findings, GError **error)
{
	enum source_choice source = opens(SOURCE_AUTO) ? SOURCE_AUTO : SOURCE_PERF;
	g_autoptr(recording_t) machine = recording_new();
	g_autoptr(json_t) results = json_object();

	if (source == SOURCE_PERF && !opens(source))
		return fail(error, "there is no PMU to calibrate here, or it is not free; see `sepctl doctor`. The timer needs no calibration");
	if (!self_test_quickly(source, error))
		return false;
	for (const struct gauge *gauge = gauges; gauge < gauges + G_N_ELEMENTS(gauges); gauge++) {
		g_autoptr(GError) problem = NULL;
		struct skid skid = { 0 };
		uint64_t samples;

		if (!measure(gauge, source, &skid, &samples, &problem)) {
			finding_add(findings, gauge->event, HEALTH_WARNING, NULL, "not calibrated: %s",
				    problem->message);
			continue;
		}
		describe(findings, gauge->event, &skid, samples);
		json_object_set_new(results, gauge->event, skid_to_json(&skid));
	}
	machine_describe(machine, &(struct plan){ 0 });
	return calibration_save(machine, "skid", results, error);
}
