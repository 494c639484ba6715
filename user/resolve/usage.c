#include "resolve/usage.h"

/* A large program has ten times as many callers as sampled functions, nearly all of them cold. */
enum { CALLER_SHARE_WORTH_CODE = 2000 /* one in so many samples */ };

static void count_by_call(void *context, const struct sample *samples, size_t count)
{
	uint64_t *by_call = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++)
		by_call[sample->stack] += sample->count;
}

bool usage_measure(struct usage *usage, const struct recording *recording,
		   const struct point_sum *sums, GError **error)
{
	g_autofree uint64_t *by_call = g_new0(uint64_t, recording->calls.count);

	*usage = (struct usage){ .locations =
					 g_new0(struct location_usage, recording->locations.count),
				 .count = recording->locations.count };
	if (recording->calls.count > 1 &&
	    !recording_scan_totals(recording, count_by_call, by_call, error))
		return false;
	for (uint32_t point = 0; point < recording->points.count; point++) {
		usage->locations[recording->points.items[point].location].samples +=
			sums[point].count;
		usage->samples += sums[point].count;
	}
	for (uint32_t i = recording->calls.count; --i > 0;) {
		const struct call *call = &recording->calls.items[i];

		by_call[call->caller] += by_call[i];
		usage->locations[call->location].beneath += by_call[i];
	}
	for_each(blame, &recording->names.blames)
		usage->locations[blame->location].blamed = true;
	return true;
}

bool usage_wants_code(const struct usage *usage, uint32_t location)
{
	const struct location_usage *use = &usage->locations[location];

	return use->samples || use->blamed ||
	       use->beneath > usage->samples / CALLER_SHARE_WORTH_CODE;
}
