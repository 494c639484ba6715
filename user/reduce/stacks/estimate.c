#include "reduce/stacks/estimate.h"

#include "reduce/space.h"
#include "store/recording.h"
#include "x86/instruction.h"

/*
 * Each sample looks at the same number of branches, taken or not, or code with few taken ones
 * would weigh more. The shortest branch records hold this many whatever the code. The newest is
 * left out, so that a call through a stub can always be followed to its end.
 */
enum { WINDOW_START = 1, WINDOW = 14, LONGEST_RUN = 4096, LONGEST_STUB = 16 };

/* Code that ran with no branch taken. */
struct straight_run {
	uint32_t start, size;
	uint32_t branches;
};

void estimator_free(struct estimator *estimator)
{
	table_free(&estimator->runs);
	array_free(&estimator->calls);
}

bool estimator_accepts(struct estimator *estimator, const struct recording *recording,
		       const struct sample_record *sample)
{
	const struct event_type *event_type = &recording->event_types.items[sample->event_type];

	if (sample->branch_count < 2 || sample->flags & SAMPLE_BRANCHES_ARE_CALLS)
		return false;
	if (!estimator->event_type &&
	    counts_all_branches(recording_text(recording, event_type->name)))
		estimator->event_type = sample->event_type;
	return estimator->event_type && sample->event_type == estimator->event_type;
}

static uint32_t count_branches(struct sites *sites, uint32_t start, uint32_t size)
{
	uint8_t code[LONGEST_RUN];
	struct decoder *decoder = decoder_new(false);
	struct instruction instruction;
	uint32_t branches = 0;

	size = sites_read_code(sites, start, code, size);
	for (uint32_t at = 0; at < size; at += instruction.length) {
		decoder_read(decoder, code + at, size - at, at, &instruction);
		branches += instruction.flow == FLOW_CONDITIONAL;
	}
	decoder_free(decoder);
	return branches;
}

static uint32_t untaken_between(struct estimator *estimator, struct sites *sites, uint64_t start,
				uint64_t end)
{
	if (end - start - 1 >= LONGEST_RUN)
		return 0;

	struct straight_run run = { .start = sites_locate(sites, start, 0), .size = end - start };
	uint32_t known = estimator->runs.count;
	uint32_t row =
		table_intern_key(&estimator->runs, &run, offsetof(struct straight_run, branches));

	if (row == known && run.start)
		estimator->runs.items[row].branches = count_branches(sites, run.start, run.size);
	return estimator->runs.items[row].branches;
}

/* `next` is the branch that was taken after it, or NULL. */
static void add_if_call(struct estimator *estimator, struct sites *sites,
			const struct branch *branch, const struct branch *next)
{
	uint32_t from = sites_locate(sites, branch->from, 0);
	unsigned length = from ? sites_at(sites, from).call_length : 0;

	if (!length)
		return;

	struct estimated_call call = { .function = sites_locate(sites, branch->to, 0),
				       .returns_to = sites_locate(sites, branch->from + length,
								  LOCATION_RETURN) };

	if (next && next->from - branch->to < LONGEST_STUB) {
		uint32_t jump = sites_locate(sites, next->from, 0);
		uint32_t beyond = sites_locate(sites, next->to, 0);
		struct site site = jump ? sites_at(sites, jump) : (struct site){ 0 };

		const struct location *locations = sites->recording->locations.items;
		if (jump && beyond && !site.call_length && !(site.flags & SITE_RETURNS) &&
		    locations[beyond].module != locations[jump].module)
			call.function = beyond;
	}
	if (call.function)
		array_push(&estimator->calls, call);
}

void estimate_calls(struct estimator *estimator, struct sites *sites, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	const struct branch *next = NULL;
	uint32_t passed = 0;

	sites->pid = record->pid;
	sites->time = record->time;
	estimator->calls.count = 0;
	for (const struct branch *branch = sample->branches;
	     branch < sample->branches + sample->branch_count; branch++) {
		if (is_kernel_address(branch->from) || is_kernel_address(branch->to))
			continue;
		passed += untaken_between(estimator, sites, branch->to,
					  next ? next->from : sample->ip);
		if (passed >= WINDOW_START + WINDOW)
			break;
		if (passed++ >= WINDOW_START)
			add_if_call(estimator, sites, branch, next);
		next = branch;
	}
	/* The kernel's branches may have pushed some of the window out of the records. */
	for_each(call, &estimator->calls) {
		uint32_t seen = CLAMP(passed - WINDOW_START, 1, WINDOW);

		call->calls = (sample->weight + seen / 2) / seen;
	}
}
