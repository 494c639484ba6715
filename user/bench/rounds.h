/* The running half of `sepctl bench`: several commands, interleaved, each under the profiler. */
#pragma once

#include "collector/collector.h"

struct rounds {
	struct plan *plan; /* how to sample; its command and output are set for each run */
	bool choose_frequency; /* from the warm-up */
	char **commands; /* as typed; NULL-ended, like the next */
	char **preparations; /* NULL, one for all commands, or one for each */
	uint64_t runs, warmups;
	bool pinned;
	struct cpus pin;
	/* The collector's hook that names a recording, and its context. */
	bool (*name)(void *search, struct recording *recording, const int *files, GError **error);
	struct search_paths *search;
	bool show_output;
	const char *directory;
	int interrupted_by; /* a result: the signal that ended the runs, or 0 */
};

/* Returns a NULL-ended list of recordings for each command. Stops at the first that fails. */
GPtrArray *rounds_run(struct rounds *rounds, GError **error);
/* Those lists, without running anything. */
GPtrArray *rounds_files(const struct rounds *rounds);
