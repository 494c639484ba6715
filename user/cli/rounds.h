/* The running half of `sepctl bench`: several commands, interleaved, each under the profiler. */
#pragma once

#include "base/error.h"
#include "collect/plan.h"
#include "resolve/resolve.h"

struct rounds {
	struct plan *plan; /* how to sample; its command and output are set for each run */
	bool choose_frequency; /* from the warm-up */
	char **commands; /* as typed; NULL-ended, like the next */
	char **preparations; /* NULL, one for all commands, or one for each */
	unsigned runs, warmups;
	bool pinned;
	struct cpus pin;
	struct search_paths *search;
	bool show_output;
	const char *directory;
};

/* Returns a NULL-ended list of recordings for each command. Stops at the first that fails. */
GPtrArray *rounds_run(const struct rounds *rounds, GError **error);
/* Those lists, without running anything. */
GPtrArray *rounds_files(const struct rounds *rounds);
