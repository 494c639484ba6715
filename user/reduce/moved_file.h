/* Finding a perf.data's files away from where they ran, in time to unwind through them. */
#pragma once

#include "elf/search.h"
#include "reduce/record.h"
#include "store/recording.h"

/*
 * A descriptor for a copy of the file of a RECORD_MAP, or -1. Without a build id, only a copy that
 * `search` names will do, and the recording gets a note.
 */
int moved_file_open(struct recording *recording, const struct search_paths *search,
		    const char *path, const struct map_record *map);
