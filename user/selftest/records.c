#include "selftest/records.h"

#include <math.h>

#include "machine/freeze.h"

enum { SAMPLES = 100, PERIOD = 20011, HOP_LOOP_LENGTH = LOOP_HOPS + 2 };
/* Compiled code takes a branch every 6 to 15 instructions. The spare records give their odds. */
enum { INSTRUCTIONS_A_RECORD = 5, SPARE_RECORDS = 4 };

/* The number of the instruction at an address of the loop, or NO_INSTRUCTION. */
static uint32_t hop_at(uint64_t address)
{
	uint64_t offset = address - (uintptr_t)loop_hop.first;

	return offset < (uint64_t)(loop_hop.end - loop_hop.first)
		       ? (offset + LOOP_HOP_BYTES - 1) / LOOP_HOP_BYTES
		       : NO_INSTRUCTION;
}

/* AMD may give the loop's own branch as the decrement that it is fused with. */
static bool is_hop(const struct taken_branch *branch)
{
	uint32_t from = hop_at(branch->from), to = hop_at(branch->to);

	return from != NO_INSTRUCTION &&
	       (from < LOOP_HOPS ? branch->to == branch->from + LOOP_HOP_BYTES : !to);
}

static void examine(const struct trial *trial, struct records_seen *seen)
{
	const struct recording *recording = trial->collection.recording;
	uint32_t gaps[HOP_LOOP_LENGTH] = { 0 }, last = 0;
	uint64_t cycles;

	*seen = (struct records_seen){ .samples = trial_samples(trial, 0, &cycles) };
	for_each(path, &recording->paths) {
		uint32_t newest = recording->steps.items[path->step].branch;
		const struct taken_branch *branch = &recording->branches.items[newest];
		uint32_t at = hop_at(recording->locations.items[path->location].offset);

		if (at == NO_INSTRUCTION || !is_hop(branch) || newest == last)
			continue;
		last = newest;
		seen->sound++;
		gaps[(at + HOP_LOOP_LENGTH - hop_at(branch->to)) % HOP_LOOP_LENGTH]++;
	}
	for (uint64_t below = gaps[0]; 2 * below < seen->sound;)
		below += gaps[++seen->gap.jumps];
	seen->gap.cycles =
		round((double)seen->gap.jumps * cycles / trial->iterations_run / HOP_LOOP_LENGTH);
	seen->gap.measured = seen->samples >= SAMPLES / 2 && seen->sound >= 0.8 * seen->samples;
}

bool records_try(enum source_choice source, int cpu, struct records_seen *seen, GError **error)
{
	g_autofree char *events = g_strdup_printf("cycles:u:sa=%d", PERIOD);
	g_auto(trial_t) trial = { .source = source,
				  .events = events,
				  .plan.branches = 1,
				  .loop = &loop_hop,
				  .iterations = SAMPLES / 2 * PERIOD / HOP_LOOP_LENGTH,
				  .cpu = cpu };

	if (!trial_run(&trial, SAMPLES, 12 * trial.iterations, error))
		return false;
	examine(&trial, seen);
	return true;
}

/* Not `measured` unless the records work. */
static struct record_gap recall_gap(const struct recording *machine, enum source_choice source)
{
	const char *topic = source == SOURCE_PERF ? "perf-records" : "records";
	g_autoptr(json_t) known = calibration_load(machine, topic);
	struct records_seen seen = { 0 };
	int works, jumps, cycles;

	if (!json_unpack(known, "{sbsisi}", "work", &works, "jumps", &jumps, "cycles", &cycles))
		return (struct record_gap){ .measured = works,
					    .jumps = MAX(jumps, 0),
					    .cycles = MAX(cycles, 0) };
	if (!records_try(source, -1, &seen, NULL) || seen.samples < SAMPLES / 2)
		return seen.gap;

	g_autoptr(json_t) found = json_pack("{sbsisi}", "work", seen.gap.measured, "jumps",
					    (int)seen.gap.jumps, "cycles", (int)seen.gap.cycles);

	calibration_save(machine, topic, found, NULL);
	return seen.gap;
}

unsigned records_wanted(const struct collection *collection, enum source_choice source)
{
	struct record_gap gap = { 0 };
	unsigned wanted = 0;

	if (collection->plan->stacks == STACKS_LBR)
		return 0;
	for_each(event, &collection->plan->events) {
		struct skid skid;

		/* Nothing is gained just after the cause, or where all instructions count alike. */
		if (!event_is_hardware(event) || event->precise ||
		    !calibration_recall(collection->recording, event->name, event->cause, &skid) ||
		    skid.chances[1] > 0.9F ||
		    (event->cause == CAUSE_INSTRUCTION && !skid_is_in_time(&skid)))
			continue;
		if (!gap.measured && !(gap = recall_gap(collection->recording, source)).measured)
			return 0;

		float share = freeze_share(&skid, &gap);
		unsigned reach = skid.longest * MAX(share, 0);

		if (!freeze_hides_cause(share, event->cause))
			wanted = MAX(wanted, reach / INSTRUCTIONS_A_RECORD + SPARE_RECORDS);
	}
	collection->recording->info.record_gap = wanted ? gap : (struct record_gap){ 0 };
	return wanted;
}
