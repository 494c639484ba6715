#include "analyse/group.h"

#include <math.h>

#include "analyse/statistics.h"
#include "base/memory.h"
#include "profile/filter.h"
#include "store/tables.h"

struct adding {
	struct groups *groups;
	struct key_reader *reader;
	uint32_t *columns; /* for each event type */
};

void groups_free(struct groups *groups)
{
	dictionary_free(&groups->dictionary);
	array_free(&groups->columns);
	table_free(&groups->rows);
	array_free(&groups->totals);
	array_free(&groups->squares);
}

static void add_hit(void *context, const struct hit *hit)
{
	const struct adding *adding = context;
	struct groups *groups = adding->groups;
	struct group group = { 0 };

	if (!hit->event_type || adding->columns[hit->event_type] == UINT32_MAX)
		return;
	for (unsigned n = 0; n < groups->grouping.key_count; n++)
		group.values[n] = key_reader_value(adding->reader, groups->grouping.keys[n], hit);

	size_t row = table_intern(&groups->rows, group), width = groups->columns.count;
	uint32_t column = adding->columns[hit->event_type];

	if (row * width == groups->totals.count)
		array_resize(&groups->totals, (row + 1) * width);
	total_add(&groups->totals.items[row * width + column], hit_total(hit));
	total_add(&groups->columns.items[column].total, hit_total(hit));
}

static uint32_t column_for(struct groups *groups, const char *name,
			   const struct event_type *event_type)
{
	struct pool *strings = &groups->dictionary.strings;
	uint32_t text = pool_intern(strings, name);

	return columns_find(&groups->columns, (struct column){ .name = pool_text(strings, text),
							       .unit = event_type->unit,
							       .kind = event_type->kind });
}

static void end_run(struct groups *groups, const uint32_t *columns, uint32_t event_type_count)
{
	g_autofree bool *present = g_new0(bool, groups->columns.count + 1);

	for (uint32_t row = 1; row < event_type_count; row++)
		present[MIN(columns[row], groups->columns.count)] = true;
	for_each(column, &groups->columns)
		column->runs += present[column - groups->columns.items];
	groups->recording_count++;
}

static void add_squares(struct groups *groups)
{
	array_resize(&groups->squares, groups->totals.count);
	for_each(sums, &groups->squares) {
		uint64_t weight = groups->totals.items[sums - groups->squares.items].weight;

		sums->sum += pow(weight - sums->earlier, 2);
		sums->earlier = weight;
	}
}

/* What was freed follows from what was allocated and leaked, and `running` repeats the cycles. */
static bool is_redundant(const struct filter *filter, const struct recording *recording,
			 uint32_t row)
{
	const struct event_type *event_type = &recording->event_types.items[row];

	if (!filter_main_event_type(filter, recording))
		return false;
	return event_type->kind == KIND_HEAP
		       ? row == heap_type_row(HEAP_TYPE_FREED)
		       : event_type->kind == KIND_SAMPLED && event_type->cause == CAUSE_TIME;
}

struct filter grouping_filter(const struct grouping *grouping, const struct filter *filter)
{
	struct filter full = *filter;

	full.system_calls = grouping_find(grouping, KEY_SYSCALL) >= 0;
	full.find_benchmarks = grouping_find(grouping, KEY_BENCHMARK) >= 0;
	return full;
}

/* The column of each of a recording's event types, or UINT32_MAX. New ones are added. */
static uint32_t *find_columns(struct groups *groups, const struct recording *recording,
			      const struct filter *filter)
{
	uint32_t *columns = g_new0(uint32_t, recording->event_types.count);

	for (uint32_t row = 1; row < recording->event_types.count; row++) {
		const struct event_type *event_type = &recording->event_types.items[row];
		const char *name = recording_text(recording, event_type->name);

		columns[row] = !is_redundant(filter, recording, row) &&
					       filter_wants_event_type(filter, recording, row)
				       ? column_for(groups, name, event_type)
				       : UINT32_MAX;
	}
	return columns;
}

static bool add_run(struct groups *groups, struct run *run, const struct filter *filter,
		    GError **error)
{
	const struct recording *recording = run->recording;
	enum grain grain = GRAIN_POINTS;
	g_autofree uint32_t *columns = find_columns(groups, recording, filter);
	struct adding adding = { .groups = groups,
				 .reader = key_reader_new(run, &groups->dictionary),
				 .columns = columns };

	for (unsigned n = 0; n < groups->grouping.key_count; n++)
		if (!key_table[groups->grouping.keys[n]].from_point)
			grain = GRAIN_UNTIMED;

	struct filter full = grouping_filter(&groups->grouping, filter);
	bool added = run_visit(run, &full, grain, add_hit, &adding, error);

	key_reader_free(adding.reader);
	end_run(groups, columns, recording->event_types.count);
	return added;
}

struct rank {
	double lead, overall;
	uint32_t row;
};

static int heaviest_first(const void *left, const void *right)
{
	const struct rank *a = left, *b = right;

	return COMPARE(b->lead, a->lead) ?: COMPARE(b->overall, a->overall) ?: COMPARE(a->row, b->row);
}

static struct rank rank_of(const struct groups *groups, uint32_t row)
{
	bool by_event = grouping_find(&groups->grouping, KEY_EVENT) >= 0;
	const struct total *total = groups_total(groups, row, 0);
	struct rank rank = { .row = row };

	for_each(column, &groups->columns) {
		double percent = total_percent(*total, column->total);

		rank.overall += percent;
		if (by_event || column->name == groups->columns.items[0].name)
			rank.lead += groups->grouping.by_count ? total->count : percent;
		total++;
	}
	return rank;
}

/* Puts rows of `size` bytes, of which the first `used` matter, in the order of their ranks. */
static void reorder(void *rows, size_t size, size_t used, const struct rank *ranks, uint32_t count)
{
	g_autofree char *sorted = g_malloc_n(count, used);

	for (uint32_t i = 0; used && i < count; i++)
		memcpy(sorted + i * used, (char *)rows + ranks[i].row * size, used);
	for (uint32_t i = 0; used && i < count; i++)
		memcpy((char *)rows + i * size, sorted + i * used, used);
}

static void sort_rows(struct groups *groups)
{
	uint32_t count = groups->rows.count;
	size_t totals_size = groups->columns.count * sizeof(struct total);
	size_t squares_size = groups->columns.count * sizeof(struct run_squares);

	table_forget_index(&groups->rows);
	memory_freed(count * sizeof(struct table_slot));

	g_autofree struct rank *ranks = g_new(struct rank, count + 1);

	for (uint32_t row = 0; row < count; row++)
		ranks[row] = rank_of(groups, row);
	qsort(ranks, count, sizeof(*ranks), heaviest_first);
	memory_freed(count * sizeof(*ranks));
	reorder(groups->rows.items, sizeof(struct group),
		groups->grouping.key_count * sizeof(uint32_t), ranks, count);
	reorder(groups->totals.items, totals_size, totals_size, ranks, count);
	if (groups->squares.count)
		reorder(groups->squares.items, squares_size, squares_size, ranks, count);
}

bool groups_init(struct groups *groups, const struct profile *profile,
		 const struct grouping *grouping, GError **error)
{
	*groups = (struct groups){ .grouping = *grouping };
	dictionary_init(&groups->dictionary);
	groups->dictionary.offsets_as_names = grouping->offsets_as_names;
	/* The width of a row of totals must be known before the first. */
	for_each(run, &profile->runs)
		g_free(find_columns(groups, run->recording, profile->filter));
	for_each(run, &profile->runs) {
		if (!add_run(groups, run, profile->filter, error))
			return false;
		if (profile->runs.count > 1)
			add_squares(groups);
	}
	sort_rows(groups);
	return true;
}

int grouping_find(const struct grouping *grouping, enum key key)
{
	for (unsigned n = 0; n < grouping->key_count; n++)
		if (grouping->keys[n] == key)
			return n;
	return -1;
}

uint32_t groups_lead_column(const struct groups *groups, uint32_t row)
{
	if (grouping_find(&groups->grouping, KEY_EVENT) >= 0)
		for (uint32_t column = 0; column < groups->columns.count; column++)
			if (groups_total(groups, row, column)->count)
				return column;
	return 0;
}

double groups_percent(const struct groups *groups, uint32_t row, uint32_t column)
{
	return total_percent(*groups_total(groups, row, column),
			     groups->columns.items[column].total);
}

struct run_mean groups_run_mean(const struct groups *groups, uint32_t row, uint32_t column)
{
	const struct total *total = groups_total(groups, row, column);
	struct estimate mean = estimate_from_sums(
		total->weight, groups->squares.items[total - groups->totals.items].sum,
		groups->columns.items[column].runs);

	return (struct run_mean){ .mean = mean.value, .reach = estimate_reach(mean, 0.05) };
}

double column_error(const struct column *column, double percent)
{
	if (column->kind != KIND_SAMPLED || !column->total.count)
		return 0;
	return 1.96 * sqrt(percent * MAX(100 - percent, 0) / column->total.count);
}

bool column_is_breakdown(const struct groups *groups, const struct column *column)
{
	const struct column *first = groups->columns.items;

	return column->name != first->name &&
	       (column->kind == KIND_HEAP || first->kind == KIND_WALL_CLOCK);
}

static bool is_counted(const struct groups *groups, const struct column *column)
{
	return !column_is_breakdown(groups, column) ||
	       grouping_find(&groups->grouping, KEY_EVENT) >= 0;
}

uint64_t groups_row_samples(const struct groups *groups, uint32_t row)
{
	uint64_t samples = 0;

	for_each(column, &groups->columns)
		if (is_counted(groups, column))
			samples += groups_total(groups, row, column - groups->columns.items)->count;
	return samples;
}

uint64_t groups_samples(const struct groups *groups)
{
	uint64_t samples = 0;

	for_each(column, &groups->columns)
		samples += is_counted(groups, column) ? column->total.count : 0;
	return samples;
}

struct heading {
	uint32_t parent, value; /* the key */
	uint32_t row, depth;
};

struct building {
	const struct groups *groups;
	struct outline *outline;
	TABLE(struct heading) headings;
};

/* The headings above a row, and the row's own. */
struct path {
	uint32_t headings[MOST_KEYS];
};

static struct path add_row(struct building *building, uint32_t row)
{
	struct outline *outline = building->outline;
	const struct groups *groups = building->groups;
	uint32_t width = groups->columns.count, parent = TABLE_ABSENT;
	struct path path = { 0 };

	for (uint32_t depth = 0; depth < groups->grouping.key_count; depth++) {
		struct heading heading = { .parent = parent,
					   .value = groups->rows.items[row].values[depth],
					   .row = row,
					   .depth = depth };

		parent = path.headings[depth] = table_intern_key(&building->headings, &heading,
								 offsetof(struct heading, row));
		array_resize(&outline->totals, (size_t)building->headings.count * width);
		for (uint32_t column = 0; column < width; column++)
			total_add(&outline->totals.items[parent * width + column],
				  *groups_total(groups, row, column));
	}
	return path;
}

static int in_reading_order(const void *left, const void *right, void *context)
{
	const struct building *building = context;
	const struct path *a = left, *b = right;
	uint32_t width = building->groups->columns.count, depth = 0;

	while (depth + 1 < MOST_KEYS && a->headings[depth] == b->headings[depth])
		depth++;

	const struct total *of_a = &building->outline->totals.items[a->headings[depth] * width];
	const struct total *of_b = &building->outline->totals.items[b->headings[depth] * width];

	if (building->groups->grouping.by_count && of_a->count != of_b->count)
		return COMPARE(of_b->count, of_a->count);
	for (uint32_t column = 0; column < width; column++)
		if (of_a[column].weight != of_b[column].weight)
			return COMPARE(of_b[column].weight, of_a[column].weight);
	return COMPARE(a->headings[depth], b->headings[depth]);
}

void outline_build(struct outline *outline, const struct groups *groups, uint32_t rows)
{
	struct building building = { .groups = groups, .outline = outline };
	g_autofree struct path *paths = g_new(struct path, rows + 1);

	*outline = (struct outline){ 0 };
	for (uint32_t row = 0; row < groups->rows.count; row++)
		paths[MIN(row, rows)] = add_row(&building, row);
	qsort_r(paths, rows, sizeof(*paths), in_reading_order, &building);
	for (uint32_t i = 0; i < rows; i++) {
		for (uint32_t depth = 0; depth < groups->grouping.key_count; depth++) {
			uint32_t at = paths[i].headings[depth];

			if (!i || at != paths[i - 1].headings[depth])
				array_push(&outline->entries,
					   (struct outline_entry){ building.headings.items[at].row,
								   depth,
								   at * groups->columns.count });
		}
	}
	table_free(&building.headings);
}

void outline_free(struct outline *outline)
{
	array_free(&outline->entries);
	array_free(&outline->totals);
}
