#include "events/event.h"
#include "profile/filter.h"
#include "profile/waits.h"
#include "store/facts.h"

struct point_state {
	uint32_t first_blame, blame_count;
	uint64_t samples_so_far;
};

struct visit {
	struct recording *recording;
	struct sieve sieve;
	struct wait_reader waits;
	struct charger *charger;
	struct point_state *points;
	hit_visitor *visit;
	void *context;
};

static void sift(struct visit *visit, const struct hit *hit)
{
	if (visit->sieve.passes_all || sieve_passes(&visit->sieve, hit))
		visit->visit(visit->context, hit);
}

static void offer(struct visit *visit, struct hit *hit)
{
	bool has_state = visit->waits.wall_clock && wait_reader_complete(&visit->waits, hit);

	if (!has_state && visit->waits.filter->system_calls)
		hit->system_call = kernel_entries_system_call(&visit->waits.entries, hit);
	if (visit->charger)
		charger_move(visit->charger, &hit->location, &hit->sample.stack);
	if (has_state) {
		sift(visit, hit);
		hit->event_type = visit->waits.wall_clock;
	}
	sift(visit, hit);
}

static void offer_blamed(struct visit *visit, struct hit hit, const struct blame *blame,
			 bool has_stacks)
{
	struct recording *recording = visit->recording;

	hit.location = blame->location;
	hit.blame_flags = blame->flags;
	if (blame->flags & BLAME_LEAVES_CALL) {
		const struct call *call = &recording->calls.items[hit.sample.stack];
		uint32_t module = recording->locations.items[call->location].module;

		if (recording->modules.items[module].kind != MODULE_CUT)
			hit.sample.stack = call->caller;
	}
	if (blame->enters_call && has_stacks)
		hit.sample.stack = table_intern(
			&recording->calls, (struct call){ hit.sample.stack, blame->enters_call });
	offer(visit, &hit);
}

/*
 * How many of a point's first `samples` go to a blame with this part of the remaining shares.
 * It never falls as samples are added, so a point's totals are the same whether its samples come
 * one by one or summed. Rounding at a different place for each blame leaves no bias.
 */
static uint64_t portion(uint64_t samples, uint32_t share, uint32_t remaining, uint64_t blame)
{
	uint64_t rounding = (uint64_t)table_hash(&blame, sizeof(blame)) * remaining >> 32;

	return share >= remaining ? samples : (samples * share + rounding) / remaining;
}

static void split(struct visit *visit, struct hit hit, struct point_state *point)
{
	const struct blame *blames = visit->recording->names.blames.items;
	uint64_t count = hit.sample.count, weight = hit.sample.weight;
	uint64_t before = point->samples_so_far, after = point->samples_so_far += count;
	uint32_t remaining = BLAME_WHOLE;

	hit.shared = point->blame_count > 1;
	for (uint32_t row = point->first_blame; count; row++) {
		uint32_t share = row + 1 < point->first_blame + point->blame_count
					 ? blames[row].share
					 : remaining;
		/* Not the row, which depends on whether other points were corrected. */
		uint64_t blame = (uint64_t)hit.sample.point << 32 | (row - point->first_blame);
		uint64_t had = portion(before, share, remaining, blame),
			 has = portion(after, share, remaining, blame);

		hit.sample.count = share >= remaining ? count : MIN(has - had, count);
		hit.sample.weight = hit.sample.count == count
					    ? weight
					    : (unsigned __int128)weight * hit.sample.count / count;
		if (hit.sample.count)
			offer_blamed(visit, hit, &blames[row], hit.sample.stack);
		count -= hit.sample.count;
		weight -= hit.sample.weight;
		before -= had;
		after -= has;
		remaining -= share;
	}
}

/* Samples come in no order, and a large program's tables outgrow the cache. */
static inline void fetch_ahead(const struct visit *visit, const struct sample *sample, size_t left)
{
	enum { NEAR = 4, FAR = 8 };
	const struct recording *recording = visit->recording;

	if (left <= FAR)
		return;
	__builtin_prefetch(&recording->points.items[sample[FAR].point]);
	__builtin_prefetch(&visit->points[sample[FAR].point]);
	__builtin_prefetch(
		&recording->names.blames.items[visit->points[sample[NEAR].point].first_blame]);
}

static void visit_samples(void *context, const struct sample *samples, size_t count)
{
	struct visit *visit = context;

	for (const struct sample *sample = samples; count; sample++, count--) {
		fetch_ahead(visit, sample, count);

		const struct point *point = &visit->recording->points.items[sample->point];
		struct hit hit = { *sample, point->event_type, point->location };

		if (visit->points[sample->point].blame_count)
			split(visit, hit, &visit->points[sample->point]);
		else
			offer(visit, &hit);
	}
}

/* In this order the tables are read from end to end, rather than at random. */
static bool scan_points(struct recording *recording, sample_visitor *visit, void *context,
			GError **error)
{
	const struct point_sum *sums = recording_sum_points(recording, error);

	if (!sums)
		return false;
	for (uint32_t point = 0; point < recording->points.count; point++)
		if (sums[point].count || sums[point].weight)
			visit(context,
			      &(struct sample){ point, .count = sums[point].count,
						.weight = sums[point].weight },
			      1);
	return true;
}

/* Whether the filter, or what is done to a hit on its way, looks beyond a sample's point. */
static bool needs_whole_samples(const struct visit *visit, const struct filter *filter)
{
	return filter->processes || filter->threads || filter->marks || filter->some_cpus ||
	       visit->charger || visit->waits.wall_clock;
}

enum grain { EVERY_SAMPLE, ALIKE_SUMMED, POINTS_SUMMED };

static bool visit_all(struct recording *recording, const struct filter *filter, enum grain grain,
		      hit_visitor *visitor, void *context, GError **error)
{
	g_autofree struct point_state *points = g_new0(struct point_state, recording->points.count);
	g_autoptr(charger_t) charger =
		filter->call_counts ? NULL : charger_new(recording, &filter->charge);
	struct visit visit = { recording, .charger = charger, .points = points, .visit = visitor,
			       .context = context };

	for (uint32_t row = recording->names.blames.count; !filter->raw && --row > 0;) {
		struct point_state *point = &points[recording->names.blames.items[row].point];

		point->first_blame = row;
		point->blame_count++;
	}
	wait_reader_init(&visit.waits, recording, filter);
	sieve_init(&visit.sieve, recording, filter);

	__auto_type scan = recording_scan_totals;

	if (grain == EVERY_SAMPLE || filter->from || filter->to)
		scan = recording_scan;
	else if (grain == POINTS_SUMMED && !needs_whole_samples(&visit, filter))
		scan = scan_points;

	bool read = scan(recording, visit_samples, &visit, error);

	sieve_free(&visit.sieve);
	wait_reader_free(&visit.waits);
	return read;
}

bool hits_visit(struct recording *recording, const struct filter *filter, bool timed,
		hit_visitor *visitor, void *context, GError **error)
{
	return visit_all(recording, filter, timed ? EVERY_SAMPLE : ALIKE_SUMMED, visitor, context,
			 error);
}

bool hits_visit_points(struct recording *recording, const struct filter *filter, bool stacks,
		       hit_visitor *visitor, void *context, GError **error)
{
	enum grain grain = stacks && recording->calls.count > 1 ? ALIKE_SUMMED : POINTS_SUMMED;

	return visit_all(recording, filter, grain, visitor, context, error);
}

const char *hits_attribution(const struct recording *recording, const struct filter *filter)
{
	bool exact = recording->points.count > 1 || !strcmp(fact_text(recording, "source"), "heap");

	for (uint32_t row = 1; exact && row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];

		exact = point->flags & POINT_EXACT ||
			recording->event_types.items[point->event_type].cause == CAUSE_EXACT;
	}
	return exact ? "exact" : filter->raw ? "raw" : "corrected";
}
