#include "cli/hooks.h"

#include "resolve/resolve.h"

bool name_collected(void *search, struct recording *recording, const int *module_files,
		    GError **error)
{
	struct resolve_options options = { .parts = RESOLVE_ALL, .module_files = module_files };

	/* Instructions say little about allocation, and would be a third of what sampling costs. */
	if (recording->info.heap_sample_bytes)
		options.parts &= ~RESOLVE_CODE;
	if (search)
		options.search = *(const struct search_paths *)search;
	return resolve_recording(recording, &options, error);
}

void announce_source(void *unused, struct recording *recording)
{
	for_each(note, &recording->info.notes)
		if (!strcmp(note->topic, "source") || !strcmp(note->topic, "rights"))
			say("%s", note->text);
}
