#include "profile/benchmarks.h"

#include "base/sort.h"

/* What a stack says of the timer: 0 for nothing, or STOPPED, or else who started it. */
#define STOPPED UINT32_MAX

/* A sample whose stack says something. */
struct witness {
	uint64_t time;
	uint32_t timer, process;
};

/* The timed part of one measurement. */
struct window {
	uint64_t from, to;
	uint32_t name;
	uint32_t timer, process; /* of its witnesses; 0 if it goes by time alone */
};

struct tally {
	uint32_t name;
	struct benchmark benchmark;
	double time, iterations; /* as the harness has them, for their ratio */
};

struct benchmarks {
	const struct recording *recording;
	uint32_t *by_location, *by_call;
	ARRAY(struct witness) witnesses;
	ARRAY(struct window) windows;
	TABLE(struct tally) tallies;
	bool *measures; /* for each thread, whether JMH does on it; or NULL */
};

/* The innermost frame decides whether the timer runs, and the outermost whose it is. */
static uint32_t combine(uint32_t outer, uint32_t inner)
{
	return !inner || (inner != STOPPED && outer && outer != STOPPED) ? outer : inner;
}

static void read_stacks(struct benchmarks *benchmarks)
{
	const struct recording *recording = benchmarks->recording;
	const struct names *names = &recording->names;

	benchmarks->by_location = g_new0(uint32_t, recording->locations.count);
	benchmarks->by_call = g_new0(uint32_t, recording->calls.count);
	for (uint32_t row = 1; row < names->timer_states.count; row++) {
		const struct timer_state *state = &names->timer_states.items[row];
		const struct body *body =
			&names->bodies.items[names->places.items[state->location].body];

		benchmarks->by_location[state->location] =
			state->runs ? 1 + body->function : STOPPED;
	}
	for (uint32_t row = 1; row < recording->calls.count; row++) {
		const struct call *call = &recording->calls.items[row];

		benchmarks->by_call[row] = combine(benchmarks->by_call[call->caller],
						   benchmarks->by_location[call->location]);
	}
}

static struct witness witness_of(const struct benchmarks *benchmarks, const struct sample *sample)
{
	const struct recording *recording = benchmarks->recording;
	uint32_t location = recording->points.items[sample->point].location;
	uint32_t timer =
		combine(benchmarks->by_call[sample->stack], benchmarks->by_location[location]);

	if (!timer && benchmarks->measures && benchmarks->measures[sample->thread])
		timer = STOPPED;
	return (struct witness){ sample->time, timer,
				 recording->threads.items[sample->thread].process };
}

/* JMH's own frames are often interpreted, and so have no names. Its threads run nothing else. */
static void find_measuring(void *context, const struct sample *samples, size_t count)
{
	struct benchmarks *benchmarks = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++)
		benchmarks->measures[sample->thread] |= witness_of(benchmarks, sample).timer != 0;
}

static void gather(void *context, const struct sample *samples, size_t count)
{
	struct benchmarks *benchmarks = context;
	const struct recording *recording = benchmarks->recording;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		uint32_t event_type = recording->points.items[sample->point].event_type;
		struct witness witness = witness_of(benchmarks, sample);

		if (witness.timer && recording->event_types.items[event_type].kind == KIND_SAMPLED)
			array_push(&benchmarks->witnesses, witness);
	}
}

/* The output is read a little late, so the last few witnesses may be the next benchmark's. */
static const struct witness *most_common(const struct witness *first, const struct witness *end)
{
	const struct witness *leader = NULL;

	for (unsigned lead = 0; first < end; first++) {
		if (first->timer == STOPPED)
			continue;
		leader = lead ? leader : first;
		lead += first->timer == leader->timer ? 1 : -1;
	}
	return leader;
}

/*
 * Narrows the window to the last `length` of timed work, and returns how much that came to. Each
 * witness stands for the time since the one before.
 */
static double narrow(struct window *window, const struct witness *first, const struct witness *end,
		     double length)
{
	double timed = 0;
	unsigned count = 0;

	while (end-- > first && (!length || timed < length)) {
		if (end->timer != window->timer)
			continue;

		double usual = count ? timed / count : 0;
		double gap = end > first ? end->time - end[-1].time : usual;

		/* Set-up may have slept, or run unseen. */
		if (end > first && length && timed + gap > length)
			gap = MIN(gap, MAX(usual, length - timed));
		window->from = end->time;
		window->to = count++ ? window->to : end->time;
		timed += gap;
	}
	return timed;
}

static double share_timed(const struct witness *first, const struct witness *end)
{
	double timed = 0;

	for (const struct witness *witness = first; witness < end; witness++)
		timed += witness->timer != STOPPED;
	return timed ? timed / (end - first) : 1;
}

/* Returns the time for which the harness's timer ran within the window. */
static double place(const struct benchmarks *benchmarks, const struct measurement *measurement,
		    struct window *window)
{
	const struct witness *all = benchmarks->witnesses.items;
	const struct witness *first = all + array_count_up_to(&benchmarks->witnesses, window->from),
			     *end = all + array_count_up_to(&benchmarks->witnesses, window->to);
	const struct witness *typical = most_common(first, end);

	if (typical) {
		window->timer = typical->timer;
		window->process = typical->process;
	}
	/* Its plugin gives exact times. */
	if (measurement->harness == HARNESS_PYTEST)
		return (window->to - window->from) * share_timed(first, end);
	if (typical)
		return narrow(window, first, end, measurement->length);
	/* It slept, or its timer cannot be seen. */
	if (measurement->length)
		window->from = window->to - MIN(measurement->length, window->to - window->from);
	return window->to - window->from;
}

static void add_measurement(struct benchmarks *benchmarks, const struct measurement *measurement)
{
	struct tally wanted = { measurement->benchmark, { measurement->benchmark } };
	uint32_t row = table_intern_key(&benchmarks->tallies, &wanted, sizeof(wanted.name));
	struct tally *tally = &benchmarks->tallies.items[row];
	struct window window = { measurement->from, measurement->to, measurement->benchmark };
	double iteration = MAX(measurement->picoseconds, 1) / 1000.0;
	bool placed =
		window.from < window.to && window.from >= benchmarks->recording->info.rolled_off;
	double time = measurement->length ?: placed ? window.to - window.from : 1;

	tally->time += time;
	tally->iterations += time / iteration;
	tally->benchmark.elapsed = tally->time / tally->iterations;
	if (!placed)
		return;
	tally->benchmark.iterations += place(benchmarks, measurement, &window) / iteration;
	tally->benchmark.by_time_alone |= !window.timer && measurement->harness != HARNESS_PYTEST;
	array_push(&benchmarks->windows, window);
}

struct benchmarks *benchmarks_find(const struct recording *recording, GError **error)
{
	struct benchmarks *benchmarks = g_new0(struct benchmarks, 1);

	benchmarks->recording = recording;
	array_reserve(&benchmarks->witnesses, 1);
	read_stacks(benchmarks);
	if (array_last(&recording->measurements)->harness == HARNESS_JMH)
		benchmarks->measures = g_new0(bool, recording->threads.count);
	if ((benchmarks->measures &&
	     !recording_scan_totals(recording, find_measuring, benchmarks, error)) ||
	    !recording_scan(recording, gather, benchmarks, error)) {
		benchmarks_free(benchmarks);
		return NULL;
	}
	array_sort_by_first(&benchmarks->witnesses);
	for (uint32_t row = 1; row < recording->measurements.count; row++)
		add_measurement(benchmarks, &recording->measurements.items[row]);
	array_sort_by_first(&benchmarks->windows);
	return benchmarks;
}

void benchmarks_free(struct benchmarks *benchmarks)
{
	if (!benchmarks)
		return;
	g_free(benchmarks->by_location);
	g_free(benchmarks->by_call);
	g_free(benchmarks->measures);
	array_free(&benchmarks->witnesses);
	array_free(&benchmarks->windows);
	table_free(&benchmarks->tallies);
	g_free(benchmarks);
}

const struct benchmark *benchmarks_get(const struct benchmarks *benchmarks, uint32_t number)
{
	return benchmarks && number < benchmarks->tallies.count
		       ? &benchmarks->tallies.items[number].benchmark
		       : NULL;
}

static bool descends_from(const struct recording *recording, uint32_t process, uint32_t ancestor)
{
	while (process && process != ancestor)
		process = recording->processes.items[process].parent;
	return process;
}

uint32_t benchmarks_name_at(const struct benchmarks *benchmarks, const struct sample *sample)
{
	uint32_t begun = array_count_up_to(&benchmarks->windows, sample->time);
	const struct window *window = begun ? &benchmarks->windows.items[begun - 1] : NULL;

	if (!window || sample->time > window->to)
		return 0;

	struct witness witness = witness_of(benchmarks, sample);

	if (!window->timer)
		return window->name;
	if (witness.timer)
		return witness.timer == window->timer ? window->name : 0;

	/* Other threads, such as a collector of garbage, count while the timer runs. */
	uint32_t seen = array_count_up_to(&benchmarks->witnesses, sample->time);

	return seen && benchmarks->witnesses.items[seen - 1].timer == window->timer &&
			       descends_from(benchmarks->recording, witness.process,
					     window->process)
		       ? window->name
		       : 0;
}
