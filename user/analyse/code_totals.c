#include "analyse/code_totals.h"

#include <stddef.h>

#include "profile/charge.h"

/* The samples that share a stack and an instruction, which are walked once for all of them. */
struct path {
	uint32_t stack, location, event_type, unused;
	struct total total;
};

struct counter {
	struct code_totals *totals;
	struct run *run;
	uint32_t width;
	TABLE(struct path) paths;
	/* The last path that each was counted in, so that recursion counts once. */
	uint32_t *location_stamps, *line_stamps, *function_stamps;
	uint32_t stamp;
};

void tally_add(struct tally *sum, const struct tally *more)
{
	total_add(&sum->self, more->self);
	total_add(&sum->raw, more->raw);
	total_add(&sum->inclusive, more->inclusive);
	sum->shared += more->shared;
	sum->doubtful += more->doubtful;
}

static void count_raw(void *context, const struct hit *hit)
{
	struct counter *counter = context;
	size_t cell = (size_t)hit->location * counter->width + hit->event_type;

	total_add(&counter->totals->of_location[cell].raw, hit_total(hit));
}

static uint32_t function_of_place(const struct names *names, const struct place *place)
{
	return names->bodies.items[place->body].function;
}

static void include_once(const struct counter *counter, struct tally *tallies, uint32_t *stamps,
			 uint32_t row, const struct path *path)
{
	if (stamps[row] != counter->stamp)
		total_add(&tallies[(size_t)row * counter->width + path->event_type].inclusive,
			  path->total);
	stamps[row] = counter->stamp;
}

static void include_frame(const struct counter *counter, uint32_t location, const struct path *path)
{
	struct code_totals *totals = counter->totals;
	const struct names *names = &totals->recording->names;
	const struct place *place = &names->places.items[location];
	struct frame frames[MOST_INLINE_DEPTH];

	include_once(counter, totals->of_location, counter->location_stamps, location, path);
	include_once(counter, totals->of_function, counter->function_stamps,
		     function_of_place(names, place), path);
	for (unsigned n = frames_at(totals->recording, location, frames); n--;)
		include_once(counter, totals->of_line, counter->line_stamps,
			     totals->line_of_scope[frames[n].scope], path);
}

static void include_path(struct counter *counter, const struct path *path)
{
	counter->stamp++;
	include_frame(counter, path->location, path);
	for (uint32_t stack = path->stack; stack; stack = run_call(counter->run, stack)->caller)
		include_frame(counter, run_call(counter->run, stack)->location, path);
}

static void weigh_own_lines(const struct counter *counter, struct charge_rule rule)
{
	struct code_totals *totals = counter->totals;

	rule.to = rule.to ?: CHARGE_OWN;

	g_autoptr(charger_t) charger = charger_new(counter->run, &rule);

	for_each(path, &counter->paths) {
		struct hit hit = { .sample.stack = path->stack, .location = path->location };

		/* Without callers, folding has done all that charging would. */
		if (path->stack)
			charger_move(charger, &hit);

		const struct function_line *line =
			&totals->lines
				 .items[totals->line_of_scope[hit_scope(totals->recording, &hit)]];

		if (line->rank == RANK_OWN)
			totals->own_weights[(size_t)line->function * counter->width +
					    path->event_type] += path->total.weight;
	}
}

static void count_corrected(void *context, const struct hit *hit)
{
	struct counter *counter = context;
	struct tally *tally =
		&counter->totals
			 ->of_location[(size_t)hit->location * counter->width + hit->event_type];
	struct path path = { .stack = hit->sample.stack,
			     .location = hit->location,
			     .event_type = hit->event_type };
	uint32_t row = table_intern_key(&counter->paths, &path, offsetof(struct path, total));

	total_add(&counter->paths.items[row].total, hit_total(hit));
	total_add(&tally->self, hit_total(hit));
	if (hit->shared)
		tally->shared += hit->sample.count;
	if (hit->blame_flags & BLAME_DOUBTFUL)
		tally->doubtful += hit->sample.count;
}

static void sum_locations(struct counter *counter)
{
	struct code_totals *totals = counter->totals;
	uint32_t width = counter->width;
	const struct names *names = &totals->recording->names;

	for (uint32_t location = 0; location < totals->recording->locations.count; location++) {
		const struct place *place = &names->places.items[location];
		size_t line = totals->line_of_scope[place->scope];
		size_t function = function_of_place(names, place);

		for (uint32_t event_type = 0; event_type < width; event_type++) {
			struct tally own =
				totals->of_location[(size_t)location * width + event_type];

			if (total_is_empty(own.self) && total_is_empty(own.raw))
				continue;
			tally_add(&totals->whole[event_type], &own);
			tally_add(&totals->of_line[line * width + event_type], &own);
			tally_add(&totals->of_function[function * width + event_type], &own);
		}
	}
}

/* A library's function may have the user's inlined in it. The rest goes under its own lines. */
static void fold_scopes(struct code_totals *totals, struct own_code *own)
{
	const struct recording *recording = totals->recording;
	g_autofree uint8_t *highest = g_malloc0(recording->names.functions.count);

	for (uint32_t row = 1; row < recording->names.scopes.count; row++) {
		uint8_t *rank = &highest[scope_real_function(recording, row)];

		*rank = MAX(*rank, own_rank(own, row, 0));
	}
	for (uint32_t row = 1; row < recording->names.scopes.count; row++) {
		struct own_part part = own_part_of(own, row, 0);

		totals->shown_scopes[row] = part.rank < highest[scope_real_function(recording, row)]
						    ? scope_outermost(recording, row)
						    : part.scope;
	}
}

static void number_lines(struct code_totals *totals, const struct filter *filter)
{
	const struct names *names = &totals->recording->names;
	g_autoptr(own_code_t) own = own_code_new(totals->recording, &filter->charge);

	totals->shown_scopes = g_new(uint32_t, names->scopes.count);
	totals->line_of_scope = g_new0(uint32_t, names->scopes.count);
	for (uint32_t row = 0; row < names->scopes.count; row++)
		totals->shown_scopes[row] = row;
	if (filter->fold_libraries)
		fold_scopes(totals, own);
	array_resize(&totals->lines, 1);
	for (uint32_t row = 1; row < names->scopes.count; row++) {
		uint32_t shown = totals->shown_scopes[row];
		struct function_line line = { .function =
						      scope_real_function(totals->recording, row),
					      .file = names->scopes.items[shown].file,
					      .line = names->scopes.items[shown].line };
		uint32_t found = table_intern_key(&totals->lines, &line,
						  offsetof(struct function_line, rank));
		enum rank rank = own_rank(own, shown, 0);

		totals->line_of_scope[row] = found;
		totals->lines.items[found].rank = MAX(totals->lines.items[found].rank, rank);
	}
}

static struct by_function lists_new(uint32_t owners, uint32_t rows)
{
	return (struct by_function){ .first = g_new0(uint32_t, owners),
				     .next = g_new0(uint32_t, rows) };
}

static void lists_add(struct by_function *lists, uint32_t function, uint32_t row)
{
	lists->next[row] = lists->first[function];
	lists->first[function] = row;
}

static void lists_free(struct by_function *lists)
{
	g_free(lists->first);
	g_free(lists->next);
}

static void list_by_function(struct code_totals *totals)
{
	const struct names *names = &totals->recording->names;

	totals->bodies = lists_new(names->functions.count, names->bodies.count);
	totals->locations = lists_new(names->functions.count, names->places.count);
	totals->body_locations = lists_new(names->bodies.count, names->places.count);
	totals->function_lines = lists_new(names->functions.count, totals->lines.count);
	for (uint32_t row = names->bodies.count - 1; row; row--)
		lists_add(&totals->bodies, names->bodies.items[row].function, row);
	for (uint32_t row = 1; row < names->places.count; row++) {
		const struct place *place = &names->places.items[row];

		lists_add(&totals->locations, function_of_place(names, place), row);
		lists_add(&totals->body_locations, place->body, row);
	}
	for (uint32_t row = 1; row < totals->lines.count; row++)
		lists_add(&totals->function_lines, totals->lines.items[row].function, row);
}

static bool count_hits(struct counter *counter, const struct filter *filter, GError **error)
{
	struct filter wide = *filter;

	wide.functions = NULL;
	if (!run_visit(counter->run, &wide, GRAIN_STACKS, count_corrected, counter, error))
		return false;
	wide.raw = true;
	return run_visit(counter->run, &wide, GRAIN_POINTS, count_raw, counter, error);
}

bool code_totals_init(struct code_totals *totals, struct run *run, const struct filter *filter,
		      GError **error)
{
	const struct recording *recording = run->recording;
	size_t width = recording->event_types.count;

	*totals = (struct code_totals){ .recording = recording };
	number_lines(totals, filter);
	list_by_function(totals);
	totals->whole = g_new0(struct tally, width);
	totals->of_location = g_new0(struct tally, recording->locations.count * width);
	totals->of_line = g_new0(struct tally, totals->lines.count * width);
	totals->of_function = g_new0(struct tally, recording->names.functions.count * width);
	totals->own_weights = g_new0(uint64_t, recording->names.functions.count * width);

	g_autofree uint32_t *locations = g_new0(uint32_t, recording->locations.count);
	g_autofree uint32_t *lines = g_new0(uint32_t, totals->lines.count);
	g_autofree uint32_t *functions = g_new0(uint32_t, recording->names.functions.count);
	struct counter counter = { .totals = totals,
				   .run = run,
				   .width = width,
				   .location_stamps = locations,
				   .line_stamps = lines,
				   .function_stamps = functions };
	bool counted = count_hits(&counter, filter, error);

	if (counted) {
		sum_locations(&counter);
		for_each(path, &counter.paths)
			include_path(&counter, path);
		if (filter->fold_libraries && !filter->modules && !filter->functions)
			weigh_own_lines(&counter, filter->charge);
	}
	table_free(&counter.paths);
	return counted;
}

void code_totals_free(struct code_totals *totals)
{
	table_free(&totals->lines);
	g_free(totals->shown_scopes);
	g_free(totals->line_of_scope);
	g_free(totals->whole);
	g_free(totals->of_location);
	g_free(totals->of_line);
	g_free(totals->of_function);
	g_free(totals->own_weights);
	lists_free(&totals->bodies);
	lists_free(&totals->locations);
	lists_free(&totals->body_locations);
	lists_free(&totals->function_lines);
}
