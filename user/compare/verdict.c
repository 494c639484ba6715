#include "compare/verdict.h"

#include <math.h>

#include "analyse/statistics.h"
#include "base/short_names.h"
#include "base/text.h"

/* Runs that agree exactly, as byte counts do, still leave this much doubt about a ratio. */
#define LEAST_ERROR 1e-4
/* A row that gains up to this many times what another loses may just have taken it over. */
#define TAKEOVER 1.25

const char *const verdict_names[] = { "inconclusive", "no change", "faster", "slower" };

static double to_percent(double log_ratio)
{
	return 100 * expm1(log_ratio);
}

/* The logarithm of the ratio of the two means, so that the change is that of the figures shown. */
static struct estimate estimate_ratio(const struct change *change,
				      const struct comparison *comparison, double grain)
{
	const unsigned *counts = comparison->runs.counts;
	g_autofree double *weights = g_new(double, counts[BASE] + counts[NEW]);
	/* Half a sample in all its runs stands for what a side with none may have had. */
	double least = grain ? grain / 2 / MAX(counts[BASE], counts[NEW])
			     : 1e-4 * (MAX(change->means[BASE], change->means[NEW]) ?: 1);
	double rounding = 0;

	for (unsigned i = 0; i < counts[BASE] + counts[NEW]; i++)
		weights[i] = change->means[i < counts[BASE] ? BASE : NEW] ? change->runs[i] : least;

	struct estimate ratio = estimate_log_ratio(weights, counts[BASE], weights + counts[BASE],
						   counts[NEW], comparison->paired);

	/* Whole samples can agree by chance; the error is at least that of rounding to them. */
	for (enum side side = BASE; grain && side < SIDES; side++)
		rounding += pow(grain / (change->means[side] + grain / 2), 2) / 12 / counts[side];
	ratio.error = MAX(ratio.error, MAX(sqrt(rounding), LEAST_ERROR));
	return ratio;
}

void verdict_reach(struct change *change, const struct comparison *comparison, double grain,
		   double risk)
{
	const struct runs *runs = &comparison->runs;
	double margin = comparison->how.margin;

	for (enum side side = BASE; side < SIDES; side++)
		change->means[side] =
			estimate_mean(change->runs + runs_first(runs, side), runs->counts[side])
				.value;

	struct estimate ratio = estimate_ratio(change, comparison, grain);
	double reach = risk ? estimate_reach(ratio, risk) : NAN;

	change->percent = to_percent(ratio.value);
	change->low = to_percent(ratio.value - reach);
	change->high = to_percent(ratio.value + reach);
	if (change->means[BASE] && !change->means[NEW]) {
		change->percent = -100;
		change->low = risk ? -100 : NAN;
	}
	if (!risk)
		return;
	if (change->low > 0) {
		change->verdict = VERDICT_SLOWER;
	} else if (change->high < 0) {
		change->verdict = VERDICT_FASTER;
	} else if (change->low >= -margin && change->high <= margin) {
		change->verdict = VERDICT_NO_CHANGE;
	} else {
		/* It is settled once the interval leaves out zero, or fits within the margin. */
		double size = fabs(ratio.value);

		change->runs_needed =
			estimate_runs_needed(ratio, MIN(runs->counts[BASE], runs->counts[NEW]),
					     risk, MAX(size, log1p(margin / 100) - size));
	}
}

static void remark(struct change *change, bool take_back, char *text)
{
	g_free(change->remark);
	change->remark = text;
	if (take_back) {
		change->verdict = VERDICT_INCONCLUSIVE;
		change->runs_needed = 0;
	}
}

static void doubt_inlined(struct change *change, const struct matches *matches, uint32_t identity)
{
	if (identity >= matches->inlinings.count || !matches->inlinings.items[identity].changed)
		return;

	const struct inlining_change *inlining = &matches->inlinings.items[identity];
	g_autofree char *host =
		short_name(pool_text(&matches->identities.strings,
				     matches->identities.functions.items[inlining->host].name));

	/* Inlined code has no call, and the compiler blends it with its caller's. */
	remark(change, change->verdict == (inlining->more == NEW ? VERDICT_FASTER : VERDICT_SLOWER),
	       g_strdup_printf("%s inlined into %s", inlining->more == NEW ? "now" : "was", host));
}

/* A copy that is rarely called may remain of a function that was inlined. */
static bool is_only_on(const struct change *change, enum side side)
{
	return change->means[!side] < change->means[side] / 20;
}

/*
 * Rows that one side alone has, and whose cost the total does not lack on the other side, have
 * moved: they were renamed, or inlined without debug information.
 */
static void doubt_one_sided(struct comparison *comparison, uint32_t column, enum side side)
{
	const struct change *total = &comparison->totals.items[column];
	enum side other = side == BASE ? NEW : BASE;
	enum verdict leaving = side == BASE ? VERDICT_FASTER : VERDICT_SLOWER;
	enum verdict arriving = side == BASE ? VERDICT_SLOWER : VERDICT_FASTER;
	double alone = 0;

	for_each(row, &comparison->rows)
		if (row->column == column && row->change.low * row->change.high > 0 &&
		    is_only_on(&row->change, side))
			alone += row->change.means[side];

	bool moved = total->means[side] - total->means[other] < alone / 2 ||
		     (side == BASE && total->verdict != VERDICT_FASTER);

	for_each(row, &comparison->rows) {
		struct change *change = &row->change;
		double gain = change->means[other] - change->means[side];

		if (row->column != column || !alone)
			continue;
		if (change->verdict == leaving && is_only_on(change, side) &&
		    (moved || !change->means[other]))
			remark(change, moved,
			       g_strdup(side == BASE ? "gone: removed, renamed or inlined"
						     : "new: added, renamed or no longer inlined"));
		else if (moved && change->verdict == arriving && !is_only_on(change, other) &&
			 gain <= TAKEOVER * alone && gain >= alone / 4)
			remark(change, true,
			       g_strdup(side == BASE ? "may have taken over what is gone"
						     : "may have handed over to what is new"));
	}
}

void verdict_doubt_moves(struct comparison *comparison)
{
	const struct matches *matches = &comparison->matches;

	for (uint32_t i = 0; i < comparison->rows.count; i++)
		doubt_inlined(&comparison->rows.items[i].change, matches,
			      matches->rows.items[i].identity);
	for (uint32_t column = 0; column < matches->columns.count; column++)
		for (enum side side = BASE; side < SIDES; side++)
			doubt_one_sided(comparison, column, side);
}
