#include "analyse/metrics.h"

#include <math.h>

#include "profile/keys.h"

/* The terms of memory accesses. One for each level follows them. */
enum { TIMED_LOADS, LOAD_CYCLES, LOADS_FROM };

/* With fewer samples, not even the error of a metric is known. */
enum { FEWEST_SAMPLES = 20 };

struct metric_term {
	const char *name;
	uint32_t lacking; /* a bit for each core type */
	struct total whole;
};

struct summing {
	struct metric_table *table;
	const struct recording *recording;
	struct key_reader *reader;
	uint32_t *terms; /* for each event type; UINT32_MAX if it has no column */
};

static void add_access(struct total *totals, const struct detail *access, struct total loads)
{
	if (access->is_store)
		return;
	if (memory_level_name(access->level))
		total_add(&totals[LOADS_FROM + access->level - LEVEL_L1], loads);
	if (access->latency) {
		total_add(&totals[TIMED_LOADS], loads);
		total_add(&totals[LOAD_CYCLES],
			  (struct total){ .count = loads.count,
					  .weight = loads.weight * access->latency });
	}
}

static void add_hit(void *context, const struct hit *hit)
{
	struct summing *summing = context;
	struct metric_table *table = summing->table;
	const struct groups *groups = table->groups;
	struct total total = hit_total(hit);
	struct subtotal key = { 0 };

	if (summing->terms[hit->event_type] == UINT32_MAX)
		return;
	for (; key.keys <= groups->grouping.key_count; key.keys++) {
		if (key.keys)
			key.group.values[key.keys - 1] = key_reader_value(
				summing->reader, groups->grouping.keys[key.keys - 1], hit);

		size_t at = table_intern_key(&table->subtotals, &key,
					     offsetof(struct subtotal, core_types));

		array_resize(&table->totals, (size_t)table->subtotals.count * table->terms.count);

		struct total *totals = &table->totals.items[at * table->terms.count];

		table->subtotals.items[at].core_types |=
			1U << run_core_type(&summing->recording->info, hit->sample.cpu);
		total_add(&totals[summing->terms[hit->event_type]], total);
		if (table->terms.count > groups->columns.count)
			add_access(totals + groups->columns.count,
				   &summing->recording->details.items[hit->sample.detail], total);
	}
}

static bool add_recording(struct metric_table *table, struct groups *groups, struct run *run,
			  const struct filter *filter, GError **error)
{
	const struct recording *recording = run->recording;
	g_autofree uint32_t *terms = g_new(uint32_t, recording->event_types.count);
	struct summing summing = { .table = table,
				   .recording = recording,
				   .reader = key_reader_new(run, &groups->dictionary),
				   .terms = terms };

	for (uint32_t row = 0; row < recording->event_types.count; row++) {
		terms[row] = UINT32_MAX;
		for_each(column, &groups->columns)
			if (!strcmp(column->name,
				    recording_text(recording,
						   recording->event_types.items[row].name)))
				terms[row] = column - groups->columns.items;
	}

	struct filter full = grouping_filter(&groups->grouping, filter);
	bool added = run_visit(run, &full, GRAIN_UNTIMED, add_hit, &summing, error);

	key_reader_free(summing.reader);

	return added;
}

static void list_terms(struct metric_table *table, const struct profile *profile)
{
	static const char *const names[] = { "timed-loads", "load-cycles" };
	bool accesses = false;

	for_each(column, &table->groups->columns) {
		struct metric_term term = { .name = term_name_of(column->name) };

		/* An event that only some of the recordings have cannot be set against the others.
		 */
		if (column->runs < profile->runs.count)
			term.name = "";
		for (unsigned i = 0; i < profile->runs.count; i++)
			term.lacking |= run_cores_lacking(&profile_recording(profile, i)->info,
							  column->name);
		array_push(&table->terms, term);
	}
	for (unsigned i = 0; i < profile->runs.count; i++)
		accesses |= has_memory_accesses(profile_recording(profile, i));
	for (size_t i = 0; accesses && i < G_N_ELEMENTS(names); i++)
		array_push(&table->terms, (struct metric_term){ names[i] });
	for (unsigned level = LEVEL_L1; accesses && memory_level_name(level); level++) {
		g_autofree char *name = g_strconcat("loads-from-", memory_level_name(level), NULL);

		array_push(&table->terms, (struct metric_term){ g_intern_string(name) });
	}
}

/* Samples fall at random, so n of them are uncertain by the root of n; and none, by about one. */
static double error_of(struct total total, struct total whole)
{
	if (total.count)
		return total.weight / sqrt(total.count);
	return whole.count ? (double)whole.weight / whole.count : 0;
}

static struct reading *evaluate(const struct metric_table *table, const struct total *totals,
				uint32_t core_types)
{
	struct reading *readings = g_new0(struct reading, all_metrics()->count);
	term_list terms = { 0 };

	for_each(term, &table->terms) {
		struct total total =
			totals ? totals[term - table->terms.items] : (struct total){ 0 };

		if (!(term->lacking & core_types))
			array_push(&terms, (struct term){ term->name, total.weight,
							  error_of(total, term->whole) });
	}
	metrics_evaluate(&terms, readings);
	array_free(&terms);
	return readings;
}

static void choose_columns(struct metric_table *table)
{
	g_autofree struct reading *readings = evaluate(table, NULL, 0);

	for (uint32_t i = 0; i < all_metrics()->count; i++)
		if (readings[i].possible)
			array_push(&table->columns, i);
}

bool metric_table_build(struct metric_table *table, struct groups *groups,
			const struct profile *profile, GError **error)
{
	bool lacking = false;

	*table = (struct metric_table){ .groups = groups };
	list_terms(table, profile);
	if (table->terms.count > 1 && grouping_find(&groups->grouping, KEY_EVENT) < 0)
		choose_columns(table);
	for_each(term, &table->terms)
		lacking |= term->lacking != 0;
	for (unsigned i = 0; (lacking || table->columns.count) && i < profile->runs.count; i++)
		if (!add_recording(table, groups, &profile->runs.items[i], profile->filter, error))
			return false;
	/* The first subtotal has no keys. */
	for (uint32_t i = 0; table->totals.count && i < table->terms.count; i++)
		table->terms.items[i].whole = table->totals.items[i];
	return true;
}

void metric_table_free(struct metric_table *table)
{
	array_free(&table->columns);
	array_free(&table->terms);
	table_free(&table->subtotals);
	array_free(&table->totals);
}

static uint32_t find_subtotal(struct metric_table *table, uint32_t row, unsigned keys)
{
	struct subtotal key = { .keys = keys };

	if (!table->subtotals.count)
		return TABLE_ABSENT;
	memcpy(key.group.values, table->groups->rows.items[row].values, keys * sizeof(uint32_t));
	return table_find_key(&table->subtotals, &key, offsetof(struct subtotal, core_types));
}

struct reading *metric_table_read(struct metric_table *table, uint32_t row, unsigned keys)
{
	size_t at = find_subtotal(table, row, keys);
	uint64_t samples = 0;

	for (uint32_t i = 0; at != TABLE_ABSENT && i < table->groups->columns.count; i++)
		samples += table->totals.items[at * table->terms.count + i].count;
	if (samples < FEWEST_SAMPLES)
		return g_new0(struct reading, all_metrics()->count);
	return evaluate(table, &table->totals.items[at * table->terms.count],
			table->subtotals.items[at].core_types);
}

bool metric_table_lacks(struct metric_table *table, uint32_t row, unsigned keys, uint32_t column)
{
	uint32_t at = find_subtotal(table, row, keys);

	return at != TABLE_ABSENT &&
	       !(table->subtotals.items[at].core_types & ~table->terms.items[column].lacking);
}
