/* Learns from a command how much work it did: its benchmarks' results, or a count that it prints.
 */
#pragma once

#include "collect/source.h"

struct work_watch;

/* Call before the launch. It changes `streams` as relay_open does, and may change the environment.
 */
struct work_watch *work_watch_open(struct collection *collection, int streams[3], GError **error);
/* Adds what has been learnt to the recording. `last` says that the collection has ended. */
void work_watch_save(struct work_watch *watch, struct recording *recording, bool last);
/* Call once the command has ended. */
void work_watch_close(struct work_watch *watch);
