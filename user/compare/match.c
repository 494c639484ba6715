#include "compare/match.h"

#include <math.h>

#include "dwarf/position.h"
#include "profile/filter.h"
#include "store/facts.h"
#include "store/heap.h"

/* A smaller change in the part of a function's samples that is inlined is left alone. */
#define INLINING_CHANGE 0.02
#define NO_COLUMN UINT32_MAX

const char *const subject_names[] = { "function", "line", "stack", "module", "inclusive", NULL };

/* Hits that are alike. */
struct spot {
	uint32_t event_type, location, stack, unused; /* the key */
	struct total total;
};

struct run {
	struct matches *matches;
	struct recording *recording;
	unsigned number, of;
	enum side side;
	bool wants_stacks;
	bool from_main; /* frame pointers get beyond main, into libc, only by luck */
	TABLE(struct spot) spots;
	uint32_t *columns; /* of each event type */
	uint32_t *frames; /* of each call */
};

static void add_hit(void *context, const struct hit *hit)
{
	struct run *run = context;
	struct spot wanted = { hit->event_type, hit->location,
			       run->wants_stacks ? hit->sample.stack : 0 };
	uint32_t row = table_intern_key(&run->spots, &wanted, offsetof(struct spot, total));

	total_add(&run->spots.items[row].total,
		  (struct total){ hit->sample.count, hit->sample.weight });
}

/* More frees are not worse, so those of a heap recording are compared only on request. */
static bool is_wanted(const struct recording *recording, uint32_t row, const struct filter *filter)
{
	const struct event_type *event_type = &recording->event_types.items[row];

	if (filter->events)
		return patterns_match(filter->events, recording_text(recording, event_type->name));
	return event_type->kind != KIND_HEAP || row <= heap_type_row(HEAP_TYPE_LEAKED);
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
static bool find_columns(struct run *run, const struct recording *first,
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

static bool read_run(struct run *run, const struct recording *first, const struct filter *filter,
		     GError **error)
{
	const char *source = fact_text(run->recording, "source");

	if (strcmp(source, fact_text(first, "source")))
		return fail(
			error,
			"%s comes from the source '%s' and %s from '%s', which are not comparable\nRecord both in the same way.",
			first->path, fact_text(first, "source"), run->recording->path, source);
	return find_columns(run, first, filter, error) &&
	       hits_visit_points(run->recording, filter, run->wants_stacks, add_hit, run, error);
}

static const struct place *place_at(const struct run *run, uint32_t location)
{
	return &run->recording->names.places.items[location];
}

static uint32_t heaviest_module(const struct run *run)
{
	g_autofree uint64_t *counts = g_new0(uint64_t, run->recording->modules.count);
	uint32_t heaviest = 0;

	for_each(spot, &run->spots) {
		uint32_t module = place_at(run, spot->location)->module;

		counts[module] += spot->total.count;
		if (run->recording->modules.items[module].kind == MODULE_FILE &&
		    (!heaviest || counts[module] > counts[heaviest]))
			heaviest = module;
	}
	return heaviest;
}

static uint32_t real_function(const struct run *run, const struct place *place)
{
	return run->recording->names.bodies.items[place->body].function;
}

static uint32_t identify(const struct run *run, uint32_t function, const struct place *place)
{
	return identity_of(&run->matches->identities, run->number, function, place);
}

/* The scopes of inlined functions at a place, from the innermost. */
#define for_each_inlined(each, run, place)                                       \
	for (const struct scope *scopes_ = (run)->recording->names.scopes.items, \
				*each = &scopes_[(place)->scope];                \
	     each->inlined_at; each = &scopes_[each->inlined_at])

static struct inlining *inlining_of(struct matches *matches, uint32_t identity)
{
	if (identity >= matches->inlinings.count)
		array_resize(&matches->inlinings, identity + 1);
	return &matches->inlinings.items[identity];
}

static void count_inlining(const struct run *run)
{
	for_each(spot, &run->spots) {
		const struct place *place = place_at(run, spot->location);
		uint32_t real = identify(run, real_function(run, place), place);

		inlining_of(run->matches, real)->own[run->side] += spot->total.count;
		for_each_inlined(scope, run, place) {
			uint32_t identity = identify(run, scope->function, place);
			struct inlining *inlining = inlining_of(run->matches, identity);

			if (identity != real && scope->function) {
				inlining->inlined[run->side] += spot->total.count;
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

/* The function that a place counts towards: the real one, unless inlining has changed. */
static uint32_t owner_of(const struct run *run, const struct place *place)
{
	for_each_inlined(scope, run, place)
		if (inlining_of(run->matches, identify(run, scope->function, place))->changed)
			return scope->function;
	return real_function(run, place);
}

static bool is_main(const struct run *run, uint32_t function)
{
	const struct recording *recording = run->recording;

	return !strcmp(recording_text(recording, recording->names.functions.items[function].name),
		       "main");
}

/* Inlined functions are frames too, so a change of inlining leaves a stack as it was. */
static uint32_t push_frames(const struct run *run, uint32_t caller, const struct place *place)
{
	__auto_type frames = &run->matches->frames;
	uint32_t identities[MOST_INLINE_DEPTH], depth = 0;

	for_each_inlined(scope, run, place)
		if (depth < G_N_ELEMENTS(identities) - 1)
			identities[depth++] = identify(run, scope->function, place);
	identities[depth++] = identify(run, real_function(run, place), place);
	if (run->from_main && is_main(run, real_function(run, place)))
		caller = 0;
	while (depth--)
		caller = table_intern(frames, (struct matched_frame){ caller, identities[depth] });
	return caller;
}

static void find_frames(struct run *run)
{
	const struct recording *recording = run->recording;

	run->from_main = !strcmp(fact_text(recording, "stacks"), "fp");
	run->frames = g_new0(uint32_t, recording->calls.count);
	for (uint32_t i = 1; i < recording->calls.count; i++)
		run->frames[i] = push_frames(run, run->frames[recording->calls.items[i].caller],
					     place_at(run, recording->calls.items[i].location));
}

static void add_to_row(const struct run *run, struct matched_row row, struct total total)
{
	struct matches *matches = run->matches;
	size_t at = (size_t)table_intern(&matches->rows, row) * run->of;

	if (at >= matches->totals.count)
		array_resize(&matches->totals, at + run->of);
	total_add(&matches->totals.items[at + run->number], total);
}

static void add_to_callers(const struct run *run, struct matched_row row, struct total total)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (uint32_t at = row.stack; at; at = run->matches->frames.items[at].caller) {
		uint32_t identity = run->matches->frames.items[at].identity;

		if (g_hash_table_add(seen, GUINT_TO_POINTER(identity)))
			add_to_row(run, (struct matched_row){ row.column, identity }, total);
	}
}

static void add_spot(const struct run *run, const struct spot *spot, enum subject_kind subject)
{
	struct matches *matches = run->matches;
	const struct names *names = &run->recording->names;
	const struct place *place = place_at(run, spot->location);
	uint32_t owner = subject == SUBJECT_MODULE ? 0 : owner_of(run, place);
	struct matched_row row = { run->columns[spot->event_type], identify(run, owner, place) };

	if (row.column == NO_COLUMN)
		return;
	total_add(&matches->columns.items[row.column].total, spot->total);
	total_add(&matches->column_totals.items[row.column * run->of + run->number], spot->total);
	if (subject == SUBJECT_LINE)
		row.line = editions_key(matches->editions, run->side, run->recording,
					&names->scopes.items[place->scope],
					&names->functions.items[owner], row.identity);
	if (run->wants_stacks) {
		row.stack = push_frames(run, run->frames[spot->stack], place);
		row.identity = matches->frames.items[row.stack].identity;
	}
	if (subject == SUBJECT_INCLUSIVE)
		add_to_callers(run, row, spot->total);
	else
		add_to_row(run, row, spot->total);
}

static void match_runs(struct matches *matches, struct run *all, const struct runs *runs,
		       const struct matching *how)
{
	enum subject_kind subject = how->subject;
	unsigned count = runs_count(runs);
	g_autofree uint32_t *heaviest = g_new(uint32_t, count);

	for (unsigned i = 0; i < count; i++)
		heaviest[i] = heaviest_module(&all[i]);
	identities_init(&matches->identities, runs->recordings, heaviest, count);
	matches->editions = editions_new(how->search);
	array_resize(&matches->frames, 1);
	matches->frames.items[0].identity = UINT32_MAX;
	array_resize(&matches->column_totals, matches->columns.count * count);
	if (subject == SUBJECT_FUNCTION || subject == SUBJECT_LINE)
		for (unsigned i = 0; i < count; i++)
			count_inlining(&all[i]);
	find_changed_inlining(matches);
	for (struct run *run = all; run < all + count; run++) {
		if (run->wants_stacks)
			find_frames(run);
		for_each(spot, &run->spots)
			add_spot(run, spot, subject);
	}
}

bool matches_init(struct matches *matches, const struct runs *runs, const struct matching *how,
		  GError **error)
{
	enum subject_kind subject = how->subject;
	unsigned count = runs_count(runs);
	g_autofree struct run *all = g_new0(struct run, count);
	bool ok = true;

	*matches = (struct matches){ 0 };
	for (unsigned i = 0; ok && i < count; i++) {
		all[i] = (struct run){ matches,
				       runs->recordings[i],
				       i,
				       count,
				       i < runs->counts[BASE] ? BASE : NEW,
				       subject == SUBJECT_STACK || subject == SUBJECT_INCLUSIVE };
		ok = read_run(&all[i], runs->recordings[0], how->filter, error);
	}
	if (ok)
		match_runs(matches, all, runs, how);
	for (struct run *run = all; run < all + count; run++) {
		table_free(&run->spots);
		g_free(run->columns);
		g_free(run->frames);
	}
	return ok;
}

void matches_free(struct matches *matches)
{
	if (matches->editions) {
		editions_free(matches->editions);
		identities_free(&matches->identities);
	}
	array_free(&matches->columns);
	array_free(&matches->column_totals);
	table_free(&matches->frames);
	table_free(&matches->rows);
	array_free(&matches->totals);
	array_free(&matches->inlinings);
}
