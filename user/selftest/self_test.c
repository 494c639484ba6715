#include "selftest/self_test.h"

#include <sched.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/processor.h"
#include "selftest/records.h"
#include "store/writer.h"
#include "system/file.h"

enum { SAMPLES = 80, FEWEST_SAMPLES = 20, PERIOD = 100003, ITERATIONS = PERIOD / LOOP_LENGTH };
enum { QUICK_PERIOD = 40009, SAMPLES_A_BURST = 12, PATIENT_BURSTS = 5 };
/* perf_event may multiplex the counters every few milliseconds, so wait for several of those. */
#define PATIENCE (25 * MILLISECOND)

enum verdict { PASSED, UNAVAILABLE, FAILED };

/* One source on one CPU. */
struct test {
	finding_list *findings;
	enum source_choice source;
	int cpu;
};

static enum verdict G_GNUC_PRINTF(4, 5) found(const struct test *test, const char *topic,
					      enum verdict verdict, const char *format, ...)
{
	static const enum health healths[] = { HEALTH_GOOD, HEALTH_NOTE, HEALTH_PROBLEM };
	g_autofree char *text = FORMATTED(format);

	finding_add(test->findings, topic, healths[verdict], NULL, "%s, CPU %d: %s",
		    source_choice_names[test->source], test->cpu, text);
	return verdict;
}

/* Gives up at three times the iterations that the samples should take. */
static enum verdict attempt(const struct test *test, const char *topic, struct trial *trial,
			    uint64_t samples, uint64_t iterations_a_sample)
{
	g_autoptr(GError) refusal = NULL;

	trial->source = test->source;
	trial->cpu = test->cpu;
	/* In long bursts, so that next to nothing but the loop is counted. */
	trial->iterations = (samples / 2 + 2) * iterations_a_sample;
	if (!trial_run(trial, samples, 3 * samples * iterations_a_sample, &refusal))
		return found(test, topic, UNAVAILABLE, "%s", refusal->message);
	return PASSED;
}

static enum verdict check_count(const struct test *test, const struct trial *trial, uint32_t event,
				unsigned each_iteration)
{
	uint64_t counted, samples = trial_samples(trial, event, &counted);
	double due = (double)trial->iterations_run * each_iteration, ratio = counted / due;
	/* Part of a period is left over, and other threads on the CPU take a few more or fewer. */
	double tolerance = 0.04 + 2.0 / MAX(samples, 1);

	return found(test, "counts",
		     ratio > 1 + tolerance || (ratio < 1 - tolerance && !trial_fell_short(trial))
			     ? FAILED
			     : PASSED,
		     "%s gave %s, of %s that ran (%.1f%%)%s", trial->plan.events.items[event].name,
		     text_count(counted).text, text_count(due).text, 100 * ratio,
		     trial_fell_short(trial) ? ", while throttled" : "");
}

static enum verdict check_counting(const struct test *test)
{
	g_autofree char *events = g_strdup_printf("instructions:u:sa=%d,branches:u:sa=%d",
						  2 * PERIOD, 2 * ITERATIONS);
	g_auto(trial_t) trial = { .events = events, .loop = &loop_divide };

	if (attempt(test, "interrupts", &trial, 2 * SAMPLES, ITERATIONS))
		return UNAVAILABLE;

	uint64_t samples = trial_samples(&trial, 0, NULL) + trial_samples(&trial, 1, NULL);

	if (found(test, "interrupts", samples >= FEWEST_SAMPLES ? PASSED : FAILED,
		  "%s arrived, of %s that were due", text_count(samples).text,
		  text_count(trial.iterations_run * LOOP_LENGTH / PERIOD).text))
		return FAILED;

	enum verdict instructions = check_count(test, &trial, 0, LOOP_LENGTH);
	enum verdict branches = check_count(test, &trial, 1, 1);

	return MAX(instructions, branches);
}

/* Each addition waits for the one before, and no processor divides in more than 200 cycles. */
static enum verdict check_cycles(const struct test *test)
{
	g_autofree char *events = g_strdup_printf("cycles:u:sa=%d", 2 * PERIOD);
	g_auto(trial_t) trial = { .events = events, .loop = &loop_divide };
	uint64_t counted;

	if (attempt(test, "counts", &trial, SAMPLES / 2, 2 * ITERATIONS))
		return UNAVAILABLE;
	trial_samples(&trial, 0, &counted);

	double each = (double)counted / trial.iterations_run;
	bool sound = (each > 0.9 * LOOP_FILLERS || (counted && trial_fell_short(&trial))) &&
		     each < 5 * LOOP_FILLERS;

	return found(test, "counts", sound ? PASSED : FAILED,
		     "cycles:u gave %.0f for an iteration that takes at least %d", each,
		     LOOP_FILLERS);
}

static enum verdict judge_share(const struct test *test, const char *topic, uint64_t right,
				uint64_t all, const char *what)
{
	return found(test, topic, all >= FEWEST_SAMPLES && right >= all * 0.95 ? PASSED : FAILED,
		     "%s of %s %s", text_count(right).text, text_count(all).text, what);
}

static enum verdict check_pebs(const struct test *test)
{
	g_autofree char *events = g_strdup_printf("branches:upp:sa=%d", ITERATIONS);
	g_auto(trial_t) trial = { .events = events, .loop = &loop_divide };
	uint64_t right = 0;

	if (attempt(test, "precise", &trial, SAMPLES / 2, ITERATIONS))
		return UNAVAILABLE;
	for_each(hit, &trial.hits)
		right += hit->exact && hit->instruction == LOOP_LENGTH - 1 ? hit->count : 0;
	return judge_share(test, "precise", right, trial_samples(&trial, 0, NULL),
			   "PEBS samples of branches named the loop's only branch");
}

/* Intel does not promise this, so a miss is no fault; but cycles are then left to correction. */
static enum verdict check_pebs_cycles(const struct test *test)
{
	g_autofree char *events = g_strdup_printf("cycles:upp:sa=%d", PERIOD);
	g_auto(trial_t) trial = { .events = events, .loop = &loop_short_divide };
	uint64_t right = 0;

	if (attempt(test, "precise", &trial, SAMPLES / 2, PERIOD / 24))
		return UNAVAILABLE;
	for_each(hit, &trial.hits)
		right += hit->exact && !hit->instruction ? hit->count : 0;

	uint64_t all = trial_samples(&trial, 0, NULL);

	return found(test, "precise",
		     all >= FEWEST_SAMPLES && right > all / 2 ? PASSED : UNAVAILABLE,
		     "%s of %s PEBS samples of cycles named the division, which takes most of them",
		     text_count(right).text, text_count(all).text);
}

/* IBS picks any operation, but one that reports the load's data must be the load. */
static enum verdict check_ibs(const struct test *test)
{
	g_autofree char *events = g_strdup_printf("cycles:upp:sa=%d", PERIOD / 2);
	uint64_t word = 1, right = 0, loads = 0;
	g_auto(trial_t) trial = {
		.events = events, .loop = &loop_load, .state = &word, .plan.data_addresses = true
	};

	if (attempt(test, "precise", &trial, 4 * SAMPLES, PERIOD / 2 / 6))
		return UNAVAILABLE;
	for_each(hit, &trial.hits) {
		if (hit->data_address != (uintptr_t)&word)
			continue;
		loads += hit->count;
		right += hit->exact && !hit->instruction ? hit->count : 0;
	}
	return judge_share(test, "precise", right, loads,
			   "IBS samples with the load's data address named the load");
}

static enum verdict check_branch_records(const struct test *test)
{
	g_autoptr(GError) refusal = NULL;
	struct records_seen seen;

	if (!records_try(test->source, test->cpu, &seen, &refusal))
		return found(test, "branch records", UNAVAILABLE, "%s", refusal->message);
	return found(test, "branch records", seen.gap.measured ? PASSED : FAILED,
		     "%s of %s named one of the loop's jumps, typically %s before the interrupt",
		     text_count(seen.sound).text, text_count(seen.samples).text,
		     text_count(seen.gap.jumps).text);
}

/* One of each type of core, as far as this process may run there. */
static unsigned choose_cpus(int cpus[MOST_CORE_TYPES])
{
	const struct processor *processor = processor_here();
	struct cpus allowed = { 0 };
	unsigned count = 0;

	sched_getaffinity(0, sizeof(allowed.bits), (cpu_set_t *)allowed.bits);
	cpus[0] = cpus_next(&allowed, 0);
	for (unsigned type = 0; type < processor->type_count; type++)
		for_each_cpu(cpu, &processor->types[type].cpus)
			if (cpus_has(&allowed, cpu)) {
				cpus[count++] = cpu;
				break;
			}
	return MAX(count, 1);
}

/* Adds what was proven to `results`. */
static enum verdict test_source(finding_list *findings, enum source_choice source, json_t *results)
{
	enum verdict counting = PASSED, precise = PASSED, branches = PASSED;
	bool amd = strcmp(processor_here()->vendor, "GenuineIntel") != 0;
	int cpus[MOST_CORE_TYPES];

	for (unsigned i = 0, count = choose_cpus(cpus); i < count && !counting; i++) {
		const struct test test = { .findings = findings, .source = source, .cpu = cpus[i] };

		counting = check_counting(&test) ?: check_cycles(&test);
		if (counting)
			break;

		enum verdict exact = amd ? check_ibs(&test) : check_pebs(&test) ?: check_pebs_cycles(&test);
		enum verdict recorded = check_branch_records(&test);

		precise = MAX(precise, exact);
		branches = MAX(branches, recorded);
	}
	if (counting != UNAVAILABLE)
		json_object_set_new(results, source_choice_names[source],
				    json_pack("{sbsb}", "exact", !counting && !precise && !amd,
					      "branches", !counting && !branches));
	return counting ?: MAX(precise, branches) == FAILED ? FAILED : PASSED;
}

static void describe_machine(finding_list *findings, const struct recording *machine)
{
	g_autofree char *microcode = file_text("/sys/devices/system/cpu/cpu0/microcode/version");
	const struct processor *processor = processor_here();

	finding_add(findings, "machine", HEALTH_NOTE, NULL, "%s, CPUID %#x, microcode %s%s",
		    machine->info.cpu, processor->signature, microcode ?: "unknown",
		    processor->is_virtual ? ", under a hypervisor" : "");
	finding_add(findings, "software", HEALTH_NOTE, NULL, "Linux %s, sepctl %s",
		    machine->info.kernel, SEPCTL_VERSION);
}

/* What a recording will now get if no source is named. */
static const char *describe_default(const struct recording *machine)
{
	struct proven driver = self_test_recall(machine, SOURCE_DRIVER);
	struct proven perf = self_test_recall(machine, SOURCE_PERF);
	g_auto(trial_t) trial = { .source = SOURCE_AUTO, .events = "cycles:u", .cpu = -1 };

	if (trial_begin(&trial, NULL) && driver.precise >= perf.precise)
		return driver.precise ? "passed; samples are now exact by default, by the driver"
		       : driver.branches
			       ? "passed; the driver's branch records help to correct skid"
			       : "passed; the driver's samples are corrected for skid";
	return perf.precise    ? "passed; samples are now exact by default, through perf_event"
	       : perf.branches ? "passed; perf_event's branch records help to correct skid"
			       : "passed; perf_event's samples are corrected for skid";
}

/* NULL unless the last test was on this very kernel. */
static json_t *earlier_results(const struct recording *machine)
{
	g_autoptr(json_t) results = calibration_load(machine, "self-test");

	if (g_strcmp0(json_string_value(json_object_get(results, "kernel")), machine->info.kernel))
		return NULL;
	return g_steal_pointer(&results);
}

/* A test without root leaves what an earlier one found out about the driver. */
static bool remember(const struct recording *machine, json_t *results, GError **error)
{
	g_autoptr(json_t) all = earlier_results(machine) ?: json_object();

	json_object_update(all, results);
	json_object_set_new(all, "kernel", json_text(machine->info.kernel));
	return calibration_save(machine, "self-test", all, error);
}

bool self_test(finding_list *findings)
{
	g_autoptr(recording_t) machine = recording_new();
	g_autoptr(json_t) results = json_object();
	g_autoptr(GError) unsaved = NULL;

	machine_describe(machine, &(struct plan){ 0 });
	describe_machine(findings, machine);

	enum verdict driver = test_source(findings, SOURCE_DRIVER, results);
	enum verdict perf = test_source(findings, SOURCE_PERF, results);
	bool failed = driver == FAILED || perf == FAILED, none = driver && perf && !failed;

	if (!none && !remember(machine, results, &unsaved))
		finding_add(findings, "self-test", HEALTH_WARNING, NULL,
			    "the result cannot be kept: %s", unsaved->message);
	finding_add(
		findings, "self-test", failed || none ? HEALTH_PROBLEM : HEALTH_GOOD, NULL, "%s",
		none ? "there is no PMU to test; sampling is by timer"
		: failed
			? "FAILED; what failed is not used by default. Please report all of the above"
		: unsaved ? "passed"
			  : describe_default(machine));
	return !failed && !none;
}

struct proven self_test_recall(const struct recording *recording, enum source_choice source)
{
	g_autoptr(json_t) results = earlier_results(recording);
	const json_t *own = json_object_get(results, source_choice_names[source]);

	return (struct proven){ .tested = own,
				.precise = json_is_true(json_object_get(own, "exact")),
				.branches = json_is_true(json_object_get(own, "branches")) };
}

/*
 * Only samples in the loop count, and by their weight: reading them takes instructions too, and
 * periods vary, so a bare count of one burst can be right by chance.
 */
static bool check_quickly(enum source_choice source, bool patiently, GError **error)
{
	g_autofree char *events = g_strdup_printf("instructions:u:sa=%d", QUICK_PERIOD);
	g_auto(trial_t) trial = { .source = source,
				  .events = events,
				  .loop = &loop_divide,
				  .iterations = SAMPLES_A_BURST * QUICK_PERIOD / LOOP_LENGTH,
				  .least_time = patiently ? PATIENCE : 0,
				  .cpu = -1 };
	uint64_t counted;

	/* The sampler itself is opened next, and says why it cannot be. */
	if (!trial_run(&trial, UINT64_MAX, (patiently ? PATIENT_BURSTS : 1) * trial.iterations,
		       NULL))
		return true;

	uint64_t samples = trial_samples(&trial, 0, &counted),
		 due = trial.iterations_run * LOOP_LENGTH;

	if (counted >= 0.75 * due && counted <= 1.25 * due)
		return true;
	if (patiently && samples >= 2 &&
	    (trial.collection.multiplexed || (counted < due && trial_fell_short(&trial))))
		return true;
	if (trial.collection.multiplexed)
		return fail(error, "the counters are all in use; stop other profilers");
	return fail(
		error,
		"the PMU failed a check, with %s interrupts where %s were due; see `sudo sepctl doctor --self-test`",
		text_count(samples).text, text_count(due / QUICK_PERIOD).text);
}

bool self_test_quickly(enum source_choice source, GError **error)
{
	return check_quickly(source, false, NULL) || check_quickly(source, true, error);
}
