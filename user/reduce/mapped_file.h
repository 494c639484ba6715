/* Getting hold of the very file that a process mapped, whatever its path names by now. */
#pragma once

#include "elf/search.h"
#include "reduce/record.h"
#include "store/recording.h"

/*
 * A descriptor for the file of a RECORD_MAP, or -1 if no candidate can be shown to be that file.
 * `mapped_at` is a wall-clock time, in nanoseconds, at which it was mapped. Without a `pid`, only
 * the path is tried, with the user's own rights.
 */
int mapped_file_open(uint32_t pid, const char *path, const struct map_record *map,
		     uint64_t mapped_at);

/*
 * The same for a copy, when a perf.data is read away from where it ran. Without a build id, only
 * one that `search` names will do, and the recording gets a note.
 */
int moved_file_open(struct recording *recording, const struct search_paths *search,
		    const char *path, const struct map_record *map);
