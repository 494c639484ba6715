#include "compare/compare.h"

#include <math.h>

#include "analyse/statistics.h"
#include "base/text.h"
#include "compare/verdict.h"
#include "compare/work.h"

/* The totals' part of the risk; the rows have the rest. */
#define TOTALS_RISK 0.2
/* A row is tested if it has this many samples in an average run; of waits or bytes, this share. */
#define FEWEST_SAMPLES 3
#define LEAST_SHARE 0.001
/* A run may lose this part of its samples, and a few more. */
#define MOST_LOST 0.01
#define FEW_LOST 20
/* A harness may print no more than three digits. */
#define PRINTED_GRAIN 0.005

enum { FIRST_LOOK = 4, FIRST_PAIRED_LOOK = 8 };

static int by_round(const void *left, const void *right)
{
	const struct recording *const *a = left, *const *b = right;

	return COMPARE((*a)->info.bench.round, (*b)->info.bench.round);
}

static void find_design(struct comparison *comparison)
{
	const struct runs *runs = &comparison->runs;
	const struct recording **base = runs->recordings, **new = base + runs->counts[BASE];

	comparison->interleaved = *base[0]->info.bench.id;
	for (unsigned i = 0; i < runs_count(runs); i++)
		comparison->interleaved &= !strcmp(base[0]->info.bench.id, base[i]->info.bench.id);
	if (!comparison->interleaved)
		return;
	qsort(base, runs->counts[BASE], sizeof(*base), by_round);
	qsort(new, runs->counts[NEW], sizeof(*new), by_round);
	comparison->paired = runs->counts[BASE] == runs->counts[NEW];
	for (unsigned i = 0; comparison->paired && i < runs->counts[BASE]; i++)
		comparison->paired = !by_round(&base[i], &new[i]);
	/*
	 * Pairing halves the degrees of freedom, which doubles an interval from four rounds. Drift
	 * only widens an unpaired one, and is left to the later looks.
	 */
	if (base[0]->info.bench.sequential && runs->counts[BASE] < FIRST_PAIRED_LOOK)
		comparison->paired = false;
}

static bool is_same_run(const struct recording *a, const struct recording *b)
{
	if (!a->info.origin || a->info.origin != b->info.origin)
		return !strcmp(a->path, b->path);

	g_autoptr(json_t) first = run_info_to_json(&a->info), second = run_info_to_json(&b->info);

	return json_equal(first, second);
}

/* A run given twice would pass for evidence that runs agree. */
static bool check_distinct(const struct runs *runs, GError **error)
{
	for (enum side side = BASE; side < SIDES; side++) {
		const struct recording **each = runs->recordings + runs_first(runs, side);

		for (unsigned i = 0; i < runs->counts[side]; i++)
			for (unsigned j = 0; j < i; j++)
				if (is_same_run(each[i], each[j]))
					return fail(
						error,
						"%s and %s are the same run; give each run once",
						each[j]->path, each[i]->path);
	}
	return true;
}

static bool is_sampled(const struct column *column)
{
	return column->kind == KIND_SAMPLED || column->kind == KIND_RUNNING;
}

static bool lost_many(const struct recording *recording)
{
	double taken = 0;

	for_each(tally, &recording->info.cpus)
		taken += tally->taken;
	return recording->info.lost > MOST_LOST * taken + FEW_LOST;
}

/* Waits have buffers of their own, so they and samples each stand or fall alone. */
static bool lost_what_is_compared(const struct comparison *comparison,
				  const struct recording *recording)
{
	for_each(column, &comparison->matches.columns) {
		bool is_wait = column->kind == KIND_BLOCKED || column->kind == KIND_RUNNABLE;

		if (!is_wait && lost_many(recording))
			return true;
		if (column->kind != KIND_SAMPLED && recording->info.lost_switches)
			return true;
	}
	return false;
}

static bool is_in_every_run(const struct comparison *comparison,
			    const struct matched_benchmark *benchmark, bool with_samples)
{
	for (unsigned i = 0; i < runs_count(&comparison->runs); i++)
		if (!(with_samples ? benchmark->works[i].amount : benchmark->works[i].elapsed))
			return false;
	return true;
}

static bool shares_benchmark(const struct comparison *comparison)
{
	for_each(benchmark, &comparison->matches.benchmarks)
		if (!benchmark->name || is_in_every_run(comparison, benchmark, false))
			return true;
	return false;
}

static const char *flaw_in_runs(const struct comparison *comparison)
{
	const struct runs *runs = &comparison->runs;

	if (MIN(runs->counts[BASE], runs->counts[NEW]) < FEWEST_RUNS)
		return "too few runs to tell a change from noise; record at least 5 of each, or use sepctl bench";
	if (!shares_benchmark(comparison))
		return "no benchmark is in every run; give both sides the same ones, under the same names";
	if (comparison->profile.matches_nothing)
		return "no sample matches the filters";
	for (unsigned i = 0; i < runs_count(runs); i++) {
		const struct recording *recording = runs->recordings[i];

		if (recording->info.incomplete)
			return "a recording is unfinished or damaged, and would look like a fast run; leave it out";
		if (lost_what_is_compared(comparison, recording))
			return "a recording lost samples or switches, and would look like a fast run; use a larger --buffer-size";
	}
	return NULL;
}

static struct total sum_runs(const struct total *totals, unsigned count)
{
	struct total sum = { 0 };

	for (unsigned i = 0; i < count; i++)
		total_add(&sum, totals[i]);
	return sum;
}

/* A risk of 0 gives the difference alone. */
static struct change measure_change(const struct comparison *comparison, uint32_t number,
				    const struct total *totals, double risk)
{
	const struct matches *matches = &comparison->matches;
	const struct column *column = &matches->columns.items[number];
	const struct matched_benchmark *benchmark = matches_benchmark(matches, number);
	unsigned count = runs_count(&comparison->runs);
	struct total sum = sum_runs(totals, count);
	struct change change = { .event = column->name,
				 .benchmark = benchmark->name,
				 .unit = column->unit,
				 .is_cpu_time = number % matches->event_count == matches->cpu_time,
				 .is_measured = is_in_every_run(comparison, benchmark, true),
				 .runs = g_new0(double, count) };
	double grain = 0;

	for (unsigned i = 0; change.is_measured && i < count; i++) {
		change.runs[i] = totals[i].weight / benchmark->works[i].amount;
		if (is_sampled(column) && sum.count)
			grain +=
				(double)sum.weight / sum.count / benchmark->works[i].amount / count;
	}
	verdict_reach(&change, comparison, grain, change.is_measured ? risk : 0);
	return change;
}

static struct change measure_elapsed(const struct comparison *comparison,
				     const struct matched_benchmark *benchmark, double risk)
{
	unsigned count = runs_count(&comparison->runs);
	struct change change = { .event = "elapsed",
				 .benchmark = benchmark->name,
				 .unit = UNIT_NANOSECONDS,
				 .is_measured = is_in_every_run(comparison, benchmark, false),
				 .runs = g_new0(double, count) };

	for (unsigned i = 0; i < count; i++)
		change.runs[i] = benchmark->works[i].elapsed;
	verdict_reach(&change, comparison, benchmark->name ? PRINTED_GRAIN * change.runs[0] : 0,
		      change.is_measured ? risk : 0);
	return change;
}

static void add_totals(struct comparison *comparison, double risk)
{
	const struct matches *matches = &comparison->matches;
	unsigned count = runs_count(&comparison->runs), tests = 0;

	for_each(benchmark, &matches->benchmarks)
		tests += is_in_every_run(comparison, benchmark, true) * matches->event_count +
			 is_in_every_run(comparison, benchmark, false);
	risk /= MAX(tests, 1);
	for (uint32_t i = 0; i < matches->columns.count; i++)
		array_push(&comparison->totals,
			   measure_change(comparison, i, &matches->column_totals.items[i * count],
					  risk));
	for_each(benchmark, &matches->benchmarks)
		array_push(&comparison->totals, measure_elapsed(comparison, benchmark, risk));
}

/*
 * A row's claim on the risk, which is shared out (Bonferroni) so that a crowd of slight functions
 * does not blunt the test of a hot one. It depends on both sides alike, so it favours neither.
 */
static double row_claim(const struct matches *matches, uint32_t row, unsigned runs)
{
	const struct column *column = &matches->columns.items[matches->rows.items[row].column];
	struct total sum = sum_runs(&matches->totals.items[(size_t)row * runs], runs);
	double share = sum.weight ? (double)sum.weight / column->total.weight : 0;
	bool enough =
		is_sampled(column) ? sum.count >= FEWEST_SAMPLES * runs : share >= LEAST_SHARE;

	return enough ? sqrt(share) : 0;
}

static void name_row(struct changed_row *row, const struct matches *matches,
		     const struct matched_row *matched)
{
	const struct identity *identities = matches->identities.functions.items;
	const struct matched_frame *frames = matches->frames.items;

	row->function = matches_text(matches, identities[matched->identity].name);
	row->module = matches_text(matches, identities[matched->identity].module);
	row->file = matches_text(matches, identities[matched->identity].file);
	for (enum side side = BASE; side < SIDES; side++)
		row->lines[side] = line_matcher_line(matches->matcher, matched->line, side);
	for (uint32_t at = matched->stack; at; at = frames[at].caller)
		row->depth++;
	row->stack = g_new(struct full_name, row->depth);
	for (uint32_t at = matched->stack, i = row->depth; at; at = frames[at].caller) {
		const struct identity *frame = &identities[frames[at].identity];

		row->stack[--i] = (struct full_name){ matches_text(matches, frame->name),
						      matches_text(matches, frame->module),
						      matches_text(matches, frame->file) };
	}
}

static void add_rows(struct comparison *comparison, double risk)
{
	const struct matches *matches = &comparison->matches;
	unsigned count = runs_count(&comparison->runs);
	double claims = 0;

	for (uint32_t i = 0; i < matches->rows.count; i++)
		claims += row_claim(matches, i, count);
	for (uint32_t i = 0; i < matches->rows.count; i++) {
		struct changed_row row = { .column = matches->rows.items[i].column };
		const double *whole = comparison->totals.items[row.column].means;
		double claim = row_claim(matches, i, count);

		row.change = measure_change(comparison, row.column,
					    &matches->totals.items[(size_t)i * count],
					    claim ? risk * claim / claims : 0);
		if (risk && !claim)
			row.change.remark = g_strdup("too few samples to test");
		row.share = MAX(row.change.means[BASE], row.change.means[NEW]) /
			    (MAX(whole[BASE], whole[NEW]) ?: 1);
		name_row(&row, matches, &matches->rows.items[i]);
		array_push(&comparison->rows, row);
	}
}

static int by_interest(const void *left, const void *right)
{
	const struct changed_row *a = left, *b = right;

	return COMPARE(a->column, b->column)
		       ?: COMPARE(b->change.verdict >= VERDICT_FASTER,
				  a->change.verdict >= VERDICT_FASTER)
		       ?: COMPARE(b->share, a->share)
				  ?: g_strcmp0(a->function, b->function);
}

static void note_some(struct comparison *comparison, brief_list *names, const char *what)
{
	g_autofree char *list = brief_list_finish(names);

	if (list)
		note_list_add(&comparison->notes, "benchmarks", "%s: %s.", list, what);
}

static void note_benchmarks(struct comparison *comparison)
{
	brief_list missing = { 0 }, unplaced = { 0 }, rough = { 0 };

	for_each(benchmark, &comparison->matches.benchmarks) {
		brief_list *list = !is_in_every_run(comparison, benchmark, false)  ? &missing
				   : !is_in_every_run(comparison, benchmark, true) ? &unplaced
				   : benchmark->by_time_alone			   ? &rough
										   : NULL;

		if (benchmark->name && list)
			brief_list_add(list, benchmark->name);
	}
	note_some(comparison, &missing, "not in every run, so not compared");
	note_some(
		comparison, &unplaced,
		"only the harness's own time is compared, since its output does not show when each ran. Let it print each result as it comes, in its usual order");
	note_some(
		comparison, &rough,
		"no stack shows the harness's timer, so samples are chosen by their time alone, and may include set-up. Keep the program's symbols, and record with -g");
}

static void note_design(struct comparison *comparison, const char *obstacle)
{
	const struct runs *runs = &comparison->runs;

	if (obstacle)
		note_list_add(&comparison->notes, "runs", "No verdicts: %s.", obstacle);
	else if (MIN(runs->counts[BASE], runs->counts[NEW]) < ADVISED_RUNS)
		note_list_add(&comparison->notes, "runs",
			      "So few runs show only large changes; record at least %d of each.",
			      ADVISED_RUNS);
	if (!comparison->interleaved)
		note_list_add(
			&comparison->notes, "drift",
			"These runs were not interleaved, so any drift of the machine between them counts as a change. sepctl bench avoids that.");
}

unsigned comparison_next_look(unsigned rounds)
{
	unsigned look = FIRST_LOOK;

	/* 4, 6, 8, 12, 16, 24... Even rounds complete a mirrored pair. */
	while (look <= rounds)
		look += look & (look - 1) ? look / 3 : look / 2;
	return look;
}

/* Each look at the verdicts may find a false one, so they share the risk: 1/2, 1/6, 1/12... */
static double share_of_look(const struct comparison *comparison)
{
	unsigned rounds = MAX(comparison->runs.counts[BASE], comparison->runs.counts[NEW]), k = 1;

	if (!comparison->runs.recordings[0]->info.bench.sequential)
		return 1;
	for (unsigned look = FIRST_LOOK; look < rounds; look = comparison_next_look(look))
		k++;
	return 1.0 / k / (k + 1);
}

struct comparison *compare(const struct profile *all, const struct runs *runs,
			   const struct comparing *how, GError **error)
{
	struct comparison *comparison = g_new0(struct comparison, 1);
	unsigned count = runs_count(runs);

	comparison->how = *how;
	comparison->runs = *runs;
	comparison->runs.recordings = g_memdup2(runs->recordings, count * sizeof(void *));
	comparison->conditions = g_new0(struct conditions, count);
	runs = &comparison->runs;
	find_design(comparison);
	comparison->per = work_unit(runs, how->same_work);
	comparison->profile = (struct profile){ .filter = all->filter,
						.matches_nothing = all->matches_nothing,
						.shows_stacks = all->shows_stacks,
						.full_names = all->full_names,
						.all_notes = all->all_notes,
						.hidden_topics = all->hidden_topics };
	for_each(note, &all->notes)
		note_list_add(&comparison->profile.notes, note->topic, "%s", note->text);
	for (unsigned i = 0; i < count; i++)
		profile_add(&comparison->profile, runs->recordings[i]);

	bool ok = check_distinct(runs, error) &&
		  matches_init(&comparison->matches, &comparison->profile, runs->counts[BASE],
			       how->by, comparison->per, how->search, error);

	for (unsigned i = 0; ok && i < count; i++)
		ok = conditions_read(&comparison->conditions[i], &comparison->profile.runs.items[i],
				     all->filter, error);
	if (!ok) {
		comparison_free(comparison);
		return NULL;
	}

	comparison->obstacle =
		g_strdup(flaw_in_runs(comparison)) ?: work_obstacle(runs, how->same_work);

	double risk = comparison->obstacle ? 0 : how->risk * share_of_look(comparison);

	add_totals(comparison, risk * TOTALS_RISK);
	add_rows(comparison, risk * (1 - TOTALS_RISK));
	verdict_doubt_moves(comparison);
	array_sort(&comparison->rows, by_interest);
	note_design(comparison, comparison->obstacle);
	note_benchmarks(comparison);
	conditions_contrast(&comparison->notes, runs, comparison->conditions);

	const struct change *overall = NULL;

	for_each(total, &comparison->totals)
		overall = total->is_measured && !total->benchmark ? total : overall;
	for (enum side side = BASE; overall && side < SIDES; side++) {
		unsigned first = runs_first(runs, side);

		conditions_find_outliers(&comparison->notes, runs->recordings + first,
					 comparison->conditions + first, overall->runs + first,
					 runs->counts[side]);
	}
	return comparison;
}

static void change_free(struct change *change)
{
	g_free(change->runs);
	g_free(change->remark);
}

void comparison_free(struct comparison *comparison)
{
	if (!comparison)
		return;
	for_each(total, &comparison->totals)
		change_free(total);
	for_each(row, &comparison->rows) {
		change_free(&row->change);
		g_free(row->stack);
	}
	array_free(&comparison->totals);
	array_free(&comparison->rows);
	note_list_free(&comparison->notes);
	matches_free(&comparison->matches);
	profile_free(&comparison->profile);
	g_free(comparison->obstacle);
	g_free(comparison->conditions);
	g_free(comparison->runs.recordings);
	g_free(comparison);
}
