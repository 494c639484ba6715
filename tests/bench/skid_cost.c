/*
 * skid_cost FILE: the CPU seconds that it takes to name a recording and read its hits, without
 * correction, with it, and as if its samples were of cycles with a calibrated skid of 20.
 */
#include <stdio.h>

#include "profile/profile.h"
#include "base/clock.h"
#include "resolve/resolve.h"
#include "machine/calibration.h"
#include "store/writer.h"

enum { RUNS = 5 };

static void pretend_long_skid(struct recording *recording)
{
	struct skid skid = { .waits[EFFORT_DIVIDE] = 20 };
	json_t *skids = json_object();

	for (unsigned distance = 16; distance <= 26; distance++)
		skid.chances[distance] = 1;
	skid_normalise(&skid);
	for_each(event_type, &recording->event_types) {
		event_type->unit = UNIT_EVENTS;
		json_object_set_new(skids, recording_text(recording, event_type->name),
				    skid_to_json(&skid));
	}
	json_decref(recording->info.skid);
	recording->info.skid = skids;
	recording->info.host = "";
}

static void ignore(void *context, const struct hit *hit)
{
}

static uint64_t cost(const char *path, unsigned parts, bool long_skid)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(recording_t) recording = recording_open(path, &error);

	if (!recording)
		g_error("%s", error->message);
	recording_forget_names(recording);
	if (long_skid)
		pretend_long_skid(recording);

	uint64_t began = clock_read(CLOCK_PROCESS_CPUTIME_ID);
	g_auto(profile_t) profile = { 0 };

	if (!resolve_recording(recording, &(struct resolve_options){ .parts = parts }, &error))
		g_error("%s", error->message);
	profile_add(&profile, recording);
	if (!run_visit(profile.runs.items, &(struct filter){ 0 }, GRAIN_UNTIMED, ignore, NULL,
		       &error))
		g_error("%s", error->message);
	return clock_read(CLOCK_PROCESS_CPUTIME_ID) - began;
}

int main(int argc, char **argv)
{
	for (int mode = 0; argc == 2 && mode < 3; mode++) {
		uint64_t least = UINT64_MAX;

		for (int run = 0; run < RUNS; run++) {
			uint64_t taken = cost(argv[1], mode ? RESOLVE_SKID : 0, mode == 2);

			least = MIN(least, taken);
		}
		printf("%.4f\n", (double)least / SECOND);
	}
	return argc != 2;
}
