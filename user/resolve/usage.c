#include "resolve/usage.h"

/* A large program has ten times as many callers as sampled functions, nearly all of them cold. */
enum { CALLER_SHARE_WORTH_CODE = 2000 /* one in so many samples */ };

struct tally {
	const struct recording *recording;
	struct usage *usage;
	uint64_t *by_call;
};

static void count_samples(void *context, const struct sample *samples, size_t count)
{
	struct tally *tally = context;

	for (const struct sample *sample = samples; sample < samples + count; sample++) {
		uint32_t location = tally->recording->points.items[sample->point].location;

		tally->usage->locations[location].samples += sample->count;
		tally->usage->samples += sample->count;
		tally->by_call[sample->stack] += sample->count;
	}
}

bool usage_measure(struct usage *usage, struct recording *recording, GError **error)
{
	g_autofree uint64_t *by_call = g_new0(uint64_t, recording->calls.count);
	struct tally tally = { recording, usage, by_call };

	*usage = (struct usage){ g_new0(struct location_usage, recording->locations.count),
				 recording->locations.count };
	if (!recording_scan_totals(recording, count_samples, &tally, error))
		return false;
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
