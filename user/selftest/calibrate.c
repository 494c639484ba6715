/*
 * In each loop one instruction causes the event, and plain ones follow it in a straight line, so
 * the place where a sample lands is its skid.
 */
#include "selftest/calibrate.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "selftest/self_test.h"
#include "selftest/trial.h"
#include "store/writer.h"

enum { BURST = 2000, SAMPLES_A_BURST = 100, FREQUENCY = 20000, FEWEST_SAMPLES = 150 };
enum { RING_LINES = 1 << 16, WORDS_A_LINE = 8 };

struct gauge {
	const char *event;
	const struct loop *loop;
	uint32_t cause; /* the number of its instruction */
	double each_iteration; /* about how many events */
	uint64_t samples, shortest_period;
};

/* The plain instructions take cycles too, so that event needs many more samples. */
static const struct gauge gauges[] = {
	{ "cycles", &loop_divide, 0, LOOP_LENGTH + 20, 5000, 3000 },
	{ "branches", &loop_plain, LOOP_LENGTH - 1, 1, 800, 1200 },
	{ "branch-misses", &loop_guess, 0, 0.5, 1200, 30 },
	{ "cache-misses", &loop_chase, 0, 1, 1200, 30 },
};

/* 4 MiB, in an order that no prefetcher follows. */
static void **make_ring(void)
{
	void **ring = g_new(void *, (size_t)RING_LINES *WORDS_A_LINE);

	for (size_t line = 0; line < RING_LINES; line++)
		ring[line * WORDS_A_LINE] = &ring[(line * 40501 + 977) % RING_LINES * WORDS_A_LINE];
	return ring;
}

static uint32_t distance_of(const struct gauge *gauge, uint32_t instruction)
{
	if (gauge->loop == &loop_guess)
		return instruction > LOOP_LENGTH - 1 ? instruction - (LOOP_LENGTH - 1)
						     : instruction;
	return (instruction + LOOP_LENGTH - gauge->cause) % LOOP_LENGTH;
}

/*
 * What lies beyond the longest skid is the level that the plain instructions cause. The skid is
 * what stands clear of it: by eight standard deviations, or by four and two in places side by side.
 * One place alone passes four by chance too often, and far out it would shift the mean.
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

		if (excess > 8 * noise ||
		    (MAX(excess, beside) > 4 * noise && MIN(excess, beside) > 2 * noise))
			clear += skid->chances[distance] = excess;
	}
	return clear;
}

static double mean_distance(const struct skid *skid)
{
	double mean = 0;

	for (unsigned distance = 0; distance <= skid->longest; distance++)
		mean += distance * (double)skid->chances[distance];
	return mean;
}

static void describe(finding_list *findings, const char *event, const struct skid *skid,
		     uint64_t samples)
{
	unsigned low = 0, high = 0;
	double below = 0;

	for (unsigned distance = 0; distance <= skid->longest; distance++) {
		low = below <= 0.025 ? distance : low;
		high = below < 0.975 ? distance : high;
		below += skid->chances[distance];
	}
	finding_add(
		findings, event, HEALTH_GOOD, NULL,
		"lands %.1f instructions after its cause on average, and 95%% land from %u to %u (%s samples)%s",
		mean_distance(skid), low, high, text_count(samples).text,
		skid->in_time > 0.5 ? "; the delay is mostly one of time" : "");
}

/*
 * A frequency would take a while to settle, so work out the period from the loop's speed. A prime
 * does not keep step with the loop.
 */
static uint64_t period_for(const struct gauge *gauge, void *state)
{
	uint64_t quickest = UINT64_MAX;

	for (int attempt = 0; attempt < 5; attempt++) {
		uint64_t began = clock_now();

		gauge->loop->run(BURST, state);
		quickest = MIN(quickest, clock_now() - began);
	}
	return g_spaced_primes_closest(
		MAX(gauge->each_iteration * BURST * SECOND / MAX(quickest, 1) / FREQUENCY,
		    gauge->shortest_period));
}

static bool measure(const struct gauge *gauge, enum source_choice source, struct skid *skid,
		    uint64_t *samples, GError **error)
{
	g_autofree void **ring = gauge->loop == &loop_chase ? make_ring() : NULL;
	void *state = ring;
	uint64_t period = period_for(gauge, &state);
	g_autofree char *events =
		g_strdup_printf("%s:u:sa=%" G_GUINT64_FORMAT, gauge->event, period);
	g_auto(trial_t) trial = { .source = source,
				  .events = events,
				  .loop = gauge->loop,
				  .state = &state,
				  .iterations = SAMPLES_A_BURST * period / gauge->each_iteration,
				  .cpu = -1 };
	double landed[LOOP_LENGTH] = { 0 };

	if (!trial_run(&trial, gauge->samples, 3 * gauge->samples * period / gauge->each_iteration,
		       error))
		return false;
	for_each(hit, &trial.hits)
		if (hit->instruction != NO_INSTRUCTION)
			landed[distance_of(gauge, hit->instruction)] += hit->count;
	*samples = trial_samples(&trial, 0, NULL);
	if (subtract_level(landed, skid) < FEWEST_SAMPLES || !skid_normalise(skid))
		return fail(error,
			    "of %s samples, too few stood out within %d instructions of the cause",
			    text_count(*samples).text, MOST_SKID);
	return true;
}

/* 0 if it cannot be told. */
static double cycles_an_iteration(const struct loop *loop, enum source_choice source)
{
	uint64_t word = 0, cycles = 0;
	g_auto(trial_t) trial = { .source = source,
				  .events = "cycles:u:sa=50021",
				  .loop = loop,
				  .state = &word,
				  .iterations = 50000,
				  .cpu = -1 };

	if (!trial_run(&trial, 40, 2000000, NULL) || trial_fell_short(&trial))
		return 0;
	trial_samples(&trial, 0, &cycles);
	return (double)cycles / trial.iterations_run;
}

/* Where the skid spans a whole loop, only these say which instruction the time belongs to. */
static void measure_waits(enum source_choice source, struct skid *skid, finding_list *findings)
{
	static const struct loop *const loops[EFFORT_COUNT] = {
		[EFFORT_ARITHMETIC] = &loop_multiply,
		[EFFORT_DIVIDE] = &loop_short_divide,
		[EFFORT_ROOT] = &loop_root,
		[EFFORT_SERIAL] = &loop_lock,
	};
	double plain = cycles_an_iteration(&loop_add, source);

	for (enum effort effort = 0; effort < EFFORT_COUNT; effort++) {
		double cycles = loops[effort] ? cycles_an_iteration(loops[effort], source) : 0;

		skid->waits[effort] = MAX(round(cycles - plain), 0);
	}
	finding_add(
		findings, "waits", HEALTH_GOOD, NULL,
		"cycles beyond an addition's: multiply %.0f, divide %.0f, square root %.0f, locked %.0f",
		skid->waits[EFFORT_ARITHMETIC], skid->waits[EFFORT_DIVIDE],
		skid->waits[EFFORT_ROOT], skid->waits[EFFORT_SERIAL]);
}

static bool opens(enum source_choice source)
{
	g_auto(trial_t) trial = { .source = source, .events = "cycles:u", .cpu = -1 };

	return trial_begin(&trial, NULL);
}

/*
 * A delay that is constant in time leaves a sample of cycles just after the division that it fell
 * in, while other events go as far as the additions get in that time.
 */
static float share_in_time(const struct skid *skid, const json_t *results)
{
	struct skid cycles;

	if (!skid_from_json(json_object_get(results, gauges[0].event), &cycles))
		return 0;

	double own = mean_distance(skid) - 1, beyond = own - (mean_distance(&cycles) - 1);

	return beyond > MAX(1, own / 8) ? beyond / own : 0;
}

/* What has run and shown nothing gets an empty entry, so that no later recording waits for it. */
static void add_result(const struct gauge *gauge, enum source_choice source, json_t *results,
		       finding_list *findings)
{
	g_autoptr(GError) problem = NULL;
	struct skid skid = { 0 };
	uint64_t samples = 0;

	if (!measure(gauge, source, &skid, &samples, &problem)) {
		finding_add(findings, gauge->event, HEALTH_WARNING, NULL, "not calibrated: %s",
			    problem->message);
		json_object_set_new(results, gauge->event, json_object());
		return;
	}
	if (gauge != gauges)
		skid.in_time = share_in_time(&skid, results);
	describe(findings, gauge->event, &skid, samples);
	if (gauge == gauges)
		measure_waits(source, &skid, findings);
	json_object_set_new(results, gauge->event, skid_to_json(&skid));
}

bool calibrate(finding_list *findings, GError **error)
{
	enum source_choice source = opens(SOURCE_AUTO) ? SOURCE_AUTO : SOURCE_PERF;
	g_autoptr(recording_t) machine = recording_new();
	g_autoptr(json_t) results = json_object();

	if (source == SOURCE_PERF && !opens(source))
		return fail(
			error,
			"there is no PMU to calibrate here, or it is not free; see `sepctl doctor`. The timer needs no calibration");
	if (!self_test_quickly(source, error))
		return false;
	for (size_t i = 0; i < G_N_ELEMENTS(gauges); i++)
		add_result(&gauges[i], source, results, findings);
	machine_describe(machine, &(struct plan){ 0 });
	return calibration_save(machine, "skid", results, error);
}

/* Every event needs that of cycles, to tell the kind of its delay. */
static bool is_needed(const struct gauge *gauge, const struct plan *plan)
{
	for_each(event, &plan->events)
		if (event_is_hardware(event) && !event->precise &&
		    (gauge == gauges ||
		     !strcmp(gauge->event, calibration_kind(event->name, event->cause))))
			return true;
	return false;
}

void calibrate_on_first_use(const struct collection *collection, enum source_choice source)
{
	const struct recording *machine = collection->recording;
	g_autoptr(json_t) results = calibration_load(machine, "skid");
	g_auto(finding_list) findings = { 0 };

	if (!json_is_object(results)) {
		json_decref(results);
		results = json_object();
	}
	for (size_t i = 0; i < G_N_ELEMENTS(gauges); i++) {
		if (json_object_get(results, gauges[i].event) ||
		    !is_needed(&gauges[i], collection->plan))
			continue;
		/* What cannot be kept would delay every recording. */
		if (!findings.count &&
		    !(opens(source) && calibration_save(machine, "skid", results, NULL)))
			return;
		add_result(&gauges[i], source, results, &findings);
	}
	if (findings.count)
		calibration_save(machine, "skid", results, NULL);
}
