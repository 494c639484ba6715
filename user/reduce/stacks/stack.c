#include "reduce/stacks/stack.h"

#include "reduce/stacks/estimate.h"
#include "reduce/stacks/steps.h"
#include "reduce/stacks/unwind.h"
#include "store/recording.h"
#include "store/writer.h"

enum { RECENT_STACKS = 1024 };

struct stack_store {
	struct locator *locator;
	struct unwinder unwinder;
	struct estimator estimator;
	ARRAY(uint32_t) locations; /* its callers, outermost first */
	step_list recent[RECENT_STACKS]; /* by thread */
	uint32_t cut_marker, gap_marker;
	struct cuts cuts;
};

struct stack_store *stack_store_new(struct locator *locator)
{
	struct stack_store *store = g_new0(struct stack_store, 1);

	store->locator = locator;
	sites_init(&store->unwinder.sites, locator);
	return store;
}

static void free_what_has_rows(struct stack_store *store)
{
	for (unsigned i = 0; i < RECENT_STACKS; i++)
		array_free(&store->recent[i]);
	estimator_free(&store->estimator);
	sites_free(&store->unwinder.sites);
}

void stack_store_free(struct stack_store *store)
{
	free_what_has_rows(store);
	array_free(&store->unwinder.frames);
	array_free(&store->locations);
	g_free(store);
}

void stack_store_forget_rows(struct stack_store *store)
{
	free_what_has_rows(store);
	sites_init(&store->unwinder.sites, store->locator);
	store->cut_marker = store->gap_marker = store->unwinder.last_location = 0;
}

static uint32_t marker(struct stack_store *store, uint32_t *location, const char *name)
{
	struct recording *recording = store->locator->recording;

	if (!*location) {
		struct module module = { .kind = MODULE_CUT,
					 .path = recording_string(recording, name) };
		struct location row = { .module = table_intern(&recording->modules, module) };

		*location = table_intern(&recording->locations, row);
	}
	return *location;
}

const struct sites *stack_store_sites(const struct stack_store *store)
{
	return &store->unwinder.sites;
}

uint32_t stack_store_bytes_needed(const struct stack_store *store)
{
	return store->unwinder.bytes_needed;
}

uint32_t stack_store_cut_marker(struct stack_store *store)
{
	return marker(store, &store->cut_marker, "[cut]");
}

static void push_cut(struct stack_store *store)
{
	array_push(&store->locations, stack_store_cut_marker(store));
}

static void push_gap(struct stack_store *store)
{
	array_push(&store->locations, marker(store, &store->gap_marker, "[missing frames]"));
}

/* chain[0] is where the mode was left, which is the sampled address unless `has_callee`. */
static void push_chain(struct stack_store *store, const uint64_t *chain, uint32_t depth,
		       bool has_callee)
{
	for (uint32_t i = depth; chain && i-- > !has_callee;)
		array_push(&store->locations,
			   locate_code(store->locator, store->unwinder.sites.program, chain[i],
				       i ? LOCATION_RETURN : 0));
}

static enum cut push_user_part(struct stack_store *store, const struct record *record)
{
	const struct sample_record *sample = &record->sample;
	struct unwinder *unwinder = &store->unwinder;

	if (sample->flags & SAMPLE_UNWOUND) {
		if (sample->flags & SAMPLE_USER_CHAIN_CUT)
			push_cut(store);
		push_chain(store, sample->chain + sample->kernel_depth, sample->user_depth,
			   is_kernel_address(sample->ip));
		return CUT_NONE;
	}

	enum cut cut = unwind(unwinder, record);

	if (cut)
		push_cut(store);
	else if (unwinder->gap)
		cuts_add_gap(&store->cuts, unwinder->gap);
	for (uint32_t i = unwinder->frames.count; i--;) {
		if (unwinder->frames.items[i] == FRAME_GAP)
			push_gap(store);
		else
			array_push(&store->locations, unwinder->frames.items[i]);
	}
	return cut;
}

static uint32_t intern_stack(struct stack_store *store, step_list *recent)
{
	const uint32_t *locations = store->locations.items;
	uint32_t depth = store->locations.count, shared = steps_share(recent, locations, depth);
	uint32_t row = shared ? array_last(recent)->row : 0;

	for (uint32_t i = shared; i < depth; i++) {
		struct call call = { .caller = row, .location = locations[i] };

		row = table_intern(&store->locator->recording->calls, call);
		array_push(recent, (struct step){ locations[i], row });
	}
	return row;
}

static const char *last_module(const struct stack_store *store)
{
	const struct recording *recording = store->locator->recording;
	uint32_t module = recording->locations.items[store->unwinder.last_location].module;

	return recording_text(recording, recording->modules.items[module].path);
}

static uint32_t add_scouted(struct stack_store *store, const struct sample_record *sample,
			    const struct scouted_stack *scouted)
{
	uint32_t row = scouted->caller;

	for (uint32_t i = 0; i < scouted->count; i++)
		array_push(&store->locations, scouted->new_frames[i]);
	push_chain(store, sample->chain, sample->kernel_depth, false);
	for_each(location, &store->locations)
		row = table_intern(&store->locator->recording->calls,
				   (struct call){ .caller = row, .location = *location });
	return row;
}

uint32_t stack_store_add(struct stack_store *store, struct program *program,
			 const struct record *record, const struct scouted_stack *scouted)
{
	const struct sample_record *sample = &record->sample;

	if (!sample_has_stack(sample))
		return 0;
	store->unwinder.sites.program = program;
	store->locations.count = 0;
	if (scouted && scouted->space_version && scouted->space_version == program->space.version)
		return add_scouted(store, sample, scouted);

	enum cut cut = push_user_part(store, record);

	if (sample_lacks_kernel_chain(sample)) {
		if (store->locations.count)
			push_gap(store);
		else
			push_cut(store);
		cut = cut ?: CUT_IN_KERNEL;
	}
	if (cut)
		cuts_add(&store->cuts, cut, last_module(store));
	push_chain(store, sample->chain, sample->kernel_depth, false);
	return intern_stack(store, &store->recent[record->tid % RECENT_STACKS]);
}

void stack_store_estimate_calls(struct stack_store *store, struct program *program,
				const struct record *record, struct sample sample)
{
	struct recording *recording = store->locator->recording;

	if (!estimator_accepts(&store->estimator, recording, &record->sample))
		return;

	struct event_type event_type = { .name = recording_string(recording, ESTIMATED_CALLS),
					 .unit = UNIT_EVENTS,
					 .kind = KIND_CALLS,
					 .cause = CAUSE_EXACT };
	struct point point = { .event_type = table_intern(&recording->event_types, event_type),
			       .flags = POINT_EXACT };
	struct call root = { .location = stack_store_cut_marker(store) };

	store->unwinder.sites.program = program;
	estimate_calls(&store->estimator, &store->unwinder.sites, record);
	for_each(estimate, &store->estimator.calls) {
		struct call call = { .caller = table_intern(&recording->calls, root),
				     .location = estimate->returns_to };

		point.location = estimate->function;
		sample.point = table_intern(&recording->points, point);
		sample.stack = table_intern(&recording->calls, call);
		sample.weight = estimate->calls;
		writer_add(recording, &sample);
	}
}

void stack_store_account(struct stack_store *store)
{
	cuts_account(&store->cuts, store->locator->recording, store->unwinder.sites.peek);
}
