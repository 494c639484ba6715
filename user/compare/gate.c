#include "compare/gate.h"

#include "base/short_names.h"
#include "profile/filter.h"

/* A row that grew by less of the total than this does not fail a build. */
#define LEAST_REGRESSION 0.01

static bool guards(char *const *patterns, const struct change *total)
{
	return patterns_match(patterns, total->event) ||
	       (total->is_cpu_time && patterns_match(patterns, GATE_CPU_TIME));
}

/* One that fails prints no result. */
static bool has_gone(const struct matched_benchmark *benchmark, const struct runs *runs)
{
	for (unsigned i = 0; benchmark->name && i < runs_count(runs); i++)
		if (!benchmark->works[i].elapsed)
			return i >= runs->counts[BASE];
	return false;
}

const char *gate_obstacle(const struct gate *gate, const struct comparison *comparison)
{
	for_each(benchmark, &comparison->matches.benchmarks)
		if (!comparison->obstacle && has_gone(benchmark, &comparison->runs))
			return "a benchmark of the base has no result in the new version; if it was removed, choose the others with --benchmark";
	for (char **name = gate->guarded; !comparison->obstacle && name && *name; name++) {
		bool found = false;

		for_each(total, &comparison->totals)
			found |= total->is_measured && guards((char *[]){ *name, NULL }, total);
		if (!found)
			return "the runs do not have all that --gate names";
	}
	return comparison->obstacle;
}

static bool exceeds(const struct change *change, double percent)
{
	return change->verdict == VERDICT_SLOWER && change->percent > percent;
}

static char *describe(const char *what, const struct change *change)
{
	return g_strdup_printf("%s (%s)%s%s grew by %.1f%%", what, change->event,
			       change->benchmark ? " in " : "", change->benchmark ?: "",
			       change->percent);
}

char *gate_regression(const struct gate *gate, const struct comparison *comparison)
{
	if (gate->percent < 0)
		return NULL;
	for_each(total, &comparison->totals)
		if (guards(gate->guarded, total) && exceeds(total, gate->percent))
			return describe("the total", total);
	for_each(row, &comparison->rows) {
		const struct change *total = &comparison->totals.items[row->column];
		double growth = row->change.means[NEW] - row->change.means[BASE];

		if (guards(gate->guarded, total) && exceeds(&row->change, gate->percent) &&
		    total->verdict != VERDICT_FASTER &&
		    growth >= LEAST_REGRESSION * total->means[BASE]) {
			g_autofree char *name = row->function ? short_name(row->function) : NULL;

			return describe(name ?: row->module ?: "unnamed code", &row->change);
		}
	}
	return NULL;
}

static bool is_open(const struct gate *gate, const struct comparison *comparison,
		    const char *benchmark)
{
	bool open = false;

	for_each(total, &comparison->totals) {
		if (total->benchmark != benchmark || !total->is_measured ||
		    !guards(gate->guarded, total))
			continue;
		/* It is slower, but perhaps by more than the limit and perhaps not. */
		bool straddles = gate->percent >= 0 && total->verdict == VERDICT_SLOWER &&
				 total->high > gate->percent;

		if (total->verdict >= VERDICT_FASTER && !straddles)
			return false;
		open |= total->runs_needed || straddles;
	}
	return open;
}

bool gate_is_settled(const struct gate *gate, const struct comparison *comparison)
{
	g_autofree char *regression = gate_regression(gate, comparison);

	for_each(benchmark, &comparison->matches.benchmarks)
		if (!regression && is_open(gate, comparison, benchmark->name))
			return false;
	return true;
}
