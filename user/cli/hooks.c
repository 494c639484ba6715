#include "cli/hooks.h"

#include "resolve/resolve.h"
#include "store/facts.h"

bool name_collected(void *search, struct recording *recording, const int *module_files,
		    GError **error)
{
	struct resolve_options options = { RESOLVE_ALL, .module_files = module_files };

	/* Instructions say little about allocation, and would be a third of what sampling costs. */
	if (fact_number(recording, "heap_sample_bytes"))
		options.parts &= ~RESOLVE_CODE;
	if (search)
		options.search = *(const struct search_paths *)search;
	return resolve_recording(recording, &options, error);
}

void announce_source(void *unused, struct recording *recording)
{
	json_t *note;
	size_t i;

	json_array_foreach(fact_list(recording, "notes"), i, note)
		if (!strcmp(json_member_text(note, "topic"), "source") ||
		    !strcmp(json_member_text(note, "topic"), "rights"))
			say("%s", json_member_text(note, "text"));
}
