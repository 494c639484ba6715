#include "analyse/filter.h"
#include "analyse/waits.h"
#include "events/event.h"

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

	if (visit->charger)
		charger_move(visit->charger, &hit->location, &hit->sample.stack);
	if (has_state) {
		sift(visit, hit);
		hit->measure = visit->waits.wall_clock;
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
static uint64_t portion(uint64_t samples, uint32_t share, uint32_t remaining, uint32_t blame)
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
		uint64_t had = portion(before, share, remaining, row),
			 has = portion(after, share, remaining, row);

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

static void visit_samples(void *context, const struct sample *samples, size_t count)
{
	struct visit *visit = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		const struct point *point = &visit->recording->points.items[sample->point];
		struct hit hit = { *sample, point->measure, point->location };

		if (visit->points[sample->point].blame_count)
			split(visit, hit, &visit->points[sample->point]);
		else
			offer(visit, &hit);
	}
}

bool hits_visit(struct recording *recording, const struct filter *filter, bool timed,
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

	bool read = timed || filter->from || filter->to
			    ? recording_scan(recording, visit_samples, &visit, error)
			    : recording_scan_totals(recording, visit_samples, &visit, error);

	sieve_free(&visit.sieve);
	wait_reader_free(&visit.waits);
	return read;
}

const char *hits_attribution(const struct recording *recording, const struct filter *filter)
{
	bool exact = recording->points.count > 1;

	for (uint32_t row = 1; exact && row < recording->points.count; row++) {
		const struct point *point = &recording->points.items[row];

		exact = point->flags & POINT_EXACT ||
			recording->measures.items[point->measure].cause == CAUSE_EXACT;
	}
	return exact ? "exact" : filter->raw ? "raw" : "corrected";
}
