#include "compare/match.h"

#include <math.h>

#include "profile/benchmarks.h"
#include "profile/filter.h"
#include "profile/frames.h"
#include "store/tables.h"

/* A smaller change in the part of a function's samples that is inlined is left alone. */
#define INLINING_CHANGE 0.02
#define NO_COLUMN UINT32_MAX

const char *const compared_by_names[] = {
	"function", "line", "stack", "module", "inclusive", NULL
};

/* Hits that are alike. */
struct hit_sum {
	uint32_t event_type, location, stack, benchmark; /* the key */
	struct total total;
	uint32_t scope, function;
};

struct run_sums {
	struct matches *matches;
	struct run *run;
	const struct recording *recording;
	unsigned number, of;
	enum side side;
	bool wants_stacks, per_unit;

	TABLE(struct hit_sum) sums;
	uint32_t *columns; /* of each event type, in the first benchmark */
	uint32_t *benchmarks; /* for each string, 1 + the one that it names, or 0; NULL without a
				 harness */
	struct stack_builder stacks;
};

static void add_hit(void *context, const struct hit *hit)
{
	struct run_sums *run = context;
	struct hit_sum wanted = { .event_type = hit->event_type,
				  .location = hit->location,
				  .scope = hit_scope(run->recording, hit),
				  .function = hit_function(run->recording, hit),
				  .stack = run->wants_stacks ? hit->sample.stack : 0,
				  .benchmark = run->benchmarks ? run->benchmarks[hit->benchmark] - 1
							       : 0 };

	if (wanted.benchmark == UINT32_MAX)
		return;

	uint32_t row = table_intern_key(&run->sums, &wanted, offsetof(struct hit_sum, total));

	total_add(&run->sums.items[row].total, hit_total(hit));
}

/* More frees are not worse, so those of a heap recording are compared only on request. */
static bool is_wanted(const struct recording *recording, uint32_t row, const struct filter *filter)
{
	const struct event_type *event_type = &recording->event_types.items[row];

	if (filter->events)
		return patterns_match(filter->events, recording_text(recording, event_type->name));
	return event_type->kind == KIND_HEAP ? row <= heap_type_row(HEAP_TYPE_LEAKED)
					     : event_type->kind != KIND_CALLS;
}

static bool refuse_event(const struct recording *with, const char *event,
			 const struct recording *without, GError **error)
{
	return fail(
		error,
		"%s has the event %s and %s does not, so they are not comparable\nRecord both with the same options, or choose an event that both have with --event.",
		with->path, event, without->path);
}

/* The first run lays down the columns, and the others must have exactly those. */
static bool find_columns(struct run_sums *run, const struct recording *first,
			 const struct filter *filter, GError **error)
{
	const struct recording *recording = run->recording;
	__auto_type columns = &run->matches->columns;
	g_autofree bool *taken = g_new0(bool, columns->count + recording->event_types.count);

	run->columns = g_new(uint32_t, recording->event_types.count);
	for (uint32_t i = 1; i < recording->event_types.count; i++) {
		const struct event_type *event_type = &recording->event_types.items[i];
		const char *name = recording_text(recording, event_type->name);
		uint32_t at = 0;

		run->columns[i] = NO_COLUMN;
		if (!is_wanted(recording, i, filter))
			continue;
		while (at < columns->count && (taken[at] || strcmp(columns->items[at].name, name)))
			at++;
		if (at == columns->count && run->number)
			return refuse_event(recording, name, first, error);
		if (event_type->kind == KIND_SAMPLED && event_type->cause == CAUSE_TIME)
			run->matches->cpu_time = MIN(run->matches->cpu_time, at);
		if (at == columns->count)
			array_push(columns,
				   (struct column){ name, event_type->unit, event_type->kind });
		run->columns[i] = at;
		taken[at] = true;
	}
	run->columns[0] = NO_COLUMN;
	for (uint32_t at = 0; at < columns->count; at++)
		if (!taken[at])
			return refuse_event(first, columns->items[at].name, recording, error);
	return columns->count || fail(error, "%s has no such event", recording->path);
}

static struct matched_benchmark *benchmark_named(const struct run_sums *run, const char *name)
{
	__auto_type benchmarks = &run->matches->benchmarks;

	name = g_intern_string(name);
	for_each(benchmark, benchmarks)
		if (benchmark->name == name)
			return benchmark;
	array_push(benchmarks, (struct matched_benchmark){ name, g_new0(struct work, run->of) });
	return array_last(benchmarks);
}

static bool find_work(struct run_sums *run, const struct filter *filter, GError **error)
{
	const struct recording *recording = run->recording;

	if (!filter->find_benchmarks) {
		double amount = run->per_unit ? recording->info.work.thousandths / 1000.0 : 1;

		benchmark_named(run, NULL)->works[run->number] =
			(struct work){ amount, recording->info.conditions.elapsed / amount };
		return true;
	}

	const struct benchmarks *all = run_benchmarks(run->run, error);
	const struct benchmark *own;

	run->benchmarks = g_new0(uint32_t, recording->strings.texts.count);
	for (uint32_t i = 0; (own = benchmarks_get(all, i)); i++) {
		const char *name = recording_text(recording, own->name);

		if (!own->name || !patterns_match(filter->benchmarks, name))
			continue;

		struct matched_benchmark *benchmark = benchmark_named(run, name);

		benchmark->works[run->number] = (struct work){ own->iterations, own->elapsed };
		benchmark->by_time_alone |= own->by_time_alone;
		run->benchmarks[own->name] = 1 + benchmark - run->matches->benchmarks.items;
	}
	return all;
}

static bool read_run(struct run_sums *run, const struct recording *first,
		     const struct filter *filter, GError **error)
{
	const char *source = run_source_name(&run->recording->info);

	if (strcmp(source, run_source_name(&first->info)))
		return fail(
			error,
			"%s comes from the source '%s' and %s from '%s', which are not comparable\nRecord both in the same way.",
			first->path, run_source_name(&first->info), run->recording->path, source);
	return find_columns(run, first, filter, error) && find_work(run, filter, error) &&
	       run_visit(run->run, filter, run->wants_stacks ? GRAIN_STACKS : GRAIN_POINTS, add_hit,
			 run, error);
}

static uint32_t identify(const struct run_sums *run, const struct frame *frame)
{
	return identity_across_builds(&run->matches->identities, run->number, frame->function,
				      frame->module);
}

static struct inlining_change *inlining_of(struct matches *matches, uint32_t identity)
{
	if (identity >= matches->inlinings.count)
		array_resize(&matches->inlinings, identity + 1);
	return &matches->inlinings.items[identity];
}

static void count_inlining(const struct run_sums *run)
{
	for_each(sum, &run->sums) {
		struct frame frames[MOST_INLINE_DEPTH];
		unsigned inlined =
			frames_from(run->recording, sum->location, sum->scope, frames) - 1;
		uint32_t real = identify(run, &frames[inlined]);

		inlining_of(run->matches, real)->own[run->side] += sum->total.count;
		for (unsigned n = 0; n < inlined; n++) {
			uint32_t identity = identify(run, &frames[n]);
			struct inlining_change *inlining = inlining_of(run->matches, identity);

			if (identity != real && frames[n].function) {
				inlining->inlined[run->side] += sum->total.count;
				inlining->host = real;
			}
		}
	}
}

static void find_changed_inlining(struct matches *matches)
{
	for_each(inlining, &matches->inlinings) {
		double parts[SIDES];

		for (enum side side = BASE; side < SIDES; side++)
			parts[side] = inlining->inlined[side] /
				      (inlining->inlined[side] + inlining->own[side]);
		/* With no samples on a side, that part is not a number, and this is false. */
		inlining->changed = fabs(parts[NEW] - parts[BASE]) > INLINING_CHANGE;
		inlining->more = parts[NEW] > parts[BASE] ? NEW : BASE;
	}
}

/* The frame that hits count towards: their function's, unless inlining has changed. */
static struct frame owner_of(const struct run_sums *run, const struct hit_sum *sum)
{
	struct frame frames[MOST_INLINE_DEPTH], *frame = frames;

	frames_from(run->recording, sum->location, sum->scope, frames);
	while (frame->inlined && frame->function != sum->function &&
	       !inlining_of(run->matches, identify(run, frame))->changed)
		frame++;
	return *frame;
}

static bool is_main(const struct run_sums *run, uint32_t function)
{
	const struct recording *recording = run->recording;

	return !strcmp(recording_text(recording, recording->names.functions.items[function].name),
		       "main");
}

/* Inlined functions are frames too, so a change of inlining leaves a stack as it was. */
static uint32_t push_frame(void *context, uint32_t caller, const struct frame *frame)
{
	const struct run_sums *run = context;

	/* Frame pointers get beyond main, into libc, only by luck. */
	if (run->recording->info.stacks == STACKS_FP && !frame->inlined &&
	    is_main(run, frame->function))
		caller = 0;

	struct matched_frame matched = { .caller = caller, .identity = identify(run, frame) };

	return table_intern(&run->matches->frames, matched);
}

static void add_to_row(const struct run_sums *run, struct matched_row row, struct total total)
{
	struct matches *matches = run->matches;
	size_t at = (size_t)table_intern(&matches->rows, row) * run->of;

	if (at >= matches->totals.count)
		array_resize(&matches->totals, at + run->of);
	total_add(&matches->totals.items[at + run->number], total);
}

static void add_to_callers(const struct run_sums *run, struct matched_row row, struct total total)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (uint32_t at = row.stack; at; at = run->matches->frames.items[at].caller) {
		uint32_t identity = run->matches->frames.items[at].identity;

		if (g_hash_table_add(seen, GUINT_TO_POINTER(identity)))
			add_to_row(
				run,
				(struct matched_row){ .column = row.column, .identity = identity },
				total);
	}
}

static void add_sum(struct run_sums *run, const struct hit_sum *sum, enum compared_by by)
{
	struct matches *matches = run->matches;
	const struct names *names = &run->recording->names;
	const struct place *place = &names->places.items[sum->location];
	struct frame owner = by == COMPARE_BY_MODULE ? (struct frame){ .module = place->module }
						     : owner_of(run, sum);
	struct matched_row row = { .column = run->columns[sum->event_type],
				   .identity = identify(run, &owner) };

	if (row.column == NO_COLUMN)
		return;
	row.column += sum->benchmark * matches->event_count;
	total_add(&matches->columns.items[row.column].total, sum->total);
	total_add(&matches->column_totals.items[row.column * run->of + run->number], sum->total);
	if (by == COMPARE_BY_LINE)
		row.line = line_matcher_key(matches->matcher, run->side, run->recording,
					    &names->scopes.items[sum->scope],
					    &names->functions.items[owner.function], row.identity);
	if (run->wants_stacks) {
		row.stack = stack_build(&run->stacks, sum->stack, sum->location, sum->scope);
		row.identity = matches->frames.items[row.stack].identity;
	}
	if (by == COMPARE_BY_INCLUSIVE)
		add_to_callers(run, row, sum->total);
	else
		add_to_row(run, row, sum->total);
}

static void match_runs(struct matches *matches, struct run_sums *all, unsigned count,
		       enum compared_by by)
{
	matches->event_count = matches->columns.count;
	array_resize(&matches->columns, matches->event_count * matches->benchmarks.count);
	for (uint32_t i = matches->event_count; i < matches->columns.count; i++)
		matches->columns.items[i] = matches->columns.items[i % matches->event_count];
	array_resize(&matches->frames, 1);
	matches->frames.items[0].identity = UINT32_MAX;
	array_resize(&matches->column_totals, matches->columns.count * count);
	if (by == COMPARE_BY_FUNCTION || by == COMPARE_BY_LINE)
		for (unsigned i = 0; i < count; i++)
			count_inlining(&all[i]);
	find_changed_inlining(matches);
	for (struct run_sums *run = all; run < all + count; run++)
		for_each(sum, &run->sums)
			add_sum(run, sum, by);
}

bool matches_init(struct matches *matches, const struct profile *profile, unsigned base_count,
		  enum compared_by by, bool per_unit, const struct search_paths *search,
		  GError **error)
{
	unsigned count = profile->runs.count;
	g_autofree struct run_sums *all = g_new0(struct run_sums, count);
	struct filter filter = *profile->filter;

	filter.find_benchmarks = per_unit && has_benchmarks(profile_recording(profile, 0));
	*matches = (struct matches){ .matcher = line_matcher_new(search), .cpu_time = NO_COLUMN };

	bool ok = identities_init(&matches->identities, profile, error);

	for (unsigned i = 0; ok && i < count; i++) {
		struct run *run = &profile->runs.items[i];

		all[i] = (struct run_sums){
			.matches = matches,
			.run = run,
			.recording = run->recording,
			.number = i,
			.of = count,
			.per_unit = per_unit,
			.side = i < base_count ? BASE : NEW,
			.wants_stacks = by == COMPARE_BY_STACK || by == COMPARE_BY_INCLUSIVE,
			.stacks = { .run = run, .push = push_frame, .context = &all[i] },
		};
		ok = read_run(&all[i], profile_recording(profile, 0), &filter, error);
	}
	if (ok)
		match_runs(matches, all, count, by);
	for (struct run_sums *run = all; run < all + count; run++) {
		table_free(&run->sums);
		g_free(run->columns);
		g_free(run->benchmarks);
		stack_builder_free(&run->stacks);
	}
	return ok;
}

void matches_free(struct matches *matches)
{
	if (matches->matcher) {
		line_matcher_free(matches->matcher);
		identities_free(&matches->identities);
	}
	for_each(benchmark, &matches->benchmarks)
		g_free(benchmark->works);
	array_free(&matches->benchmarks);
	array_free(&matches->columns);
	array_free(&matches->column_totals);
	table_free(&matches->frames);
	table_free(&matches->rows);
	array_free(&matches->totals);
	array_free(&matches->inlinings);
}
