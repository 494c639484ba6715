/*
 * skid_cost FILE raw|timer|EVENT...: names a recording's functions without correction, with it, or
 * as if its events were these, with a measured skid of 20. Prints the CPU seconds that it took.
 */
#include <stdio.h>

#include "base/clock.h"
#include "events/event.h"
#include "machine/calibration.h"
#include "resolve/resolve.h"
#include "store/writer.h"

static void pretend_long_skid(struct recording *recording, char **names, unsigned count)
{
	struct skid skid = { .waits[EFFORT_DIVIDE] = 20 };
	json_t *skids = json_object();

	for (unsigned distance = 16; distance <= 26; distance++)
		skid.chances[distance] = 1;
	skid_normalise(&skid);
	for (uint32_t row = 1; row < recording->event_types.count; row++) {
		const char *name = names[(row - 1) % count];

		recording->event_types.items[row] =
			(struct event_type){ .name = recording_string(recording, name),
					     .cause = event_cause_by_name(name) };
		json_object_set_new(skids, name, skid_to_json(&skid));
	}
	json_decref(recording->info.skid);
	recording->info.skid = skids;
	recording->info.host = "";
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(recording_t) recording = argc > 2 ? recording_open(argv[1], &error) : NULL;

	if (!recording)
		g_error("%s", error ? error->message : "give a file, and raw, timer or events");

	struct resolve_options options = { .parts = strcmp(argv[2], "raw") ? RESOLVE_SKID : 0 };

	recording_forget_names(recording);
	if (options.parts && strcmp(argv[2], "timer"))
		pretend_long_skid(recording, argv + 2, argc - 2);

	uint64_t began = clock_read(CLOCK_PROCESS_CPUTIME_ID);

	if (!resolve_recording(recording, &options, &error))
		g_error("%s", error->message);
	printf("%.4f\n", (double)(clock_read(CLOCK_PROCESS_CPUTIME_ID) - began) / SECOND);
}
